package secret

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/envofs/envofs/internal/proc"
)

// A user's shell may have exported a bound value, under any name. A listing has no
// such value to compare with, so it has a short digest of each that cannot be guessed.
const (
	// digestKind is that of an item whose name is a digest, and whose value is a stand-in.
	digestKind Kind = 'd'
	// shortestUnguessable is for a value that does not read as words.
	shortestUnguessable = 24
	digestSize          = 5
)

func digestOf(value []byte) string {
	sum := sha256.Sum256(value)
	return hex.EncodeToString(sum[:digestSize])
}

// digests returns the items by which WithoutBound knows the bound values.
func (h Handout) digests() (items []Item) {
	for _, b := range h.hidden() {
		withValue(b.Value, func(value []byte) {
			if len(value) >= shortestUnguessable && !readsAsWords(value) {
				items = append(items, Item{digestKind, digestOf(value), []byte(b.StandIn)})
			}
		})
	}
	return items
}

// WithoutBound returns an inherited environment with stand-ins in place of bound
// values, and the values that it has thus come to know, for masking.
func WithoutBound(inherited proc.Environment, items []Item) (env proc.Environment, found []Item) {
	standIns := map[string]string{}
	for _, item := range items {
		if item.Kind == digestKind {
			standIns[item.Name] = string(item.Value)
		}
	}
	if len(standIns) == 0 {
		return inherited, nil
	}
	env = slices.Clone(inherited)
	for i, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		if standIn, isBound := standIns[digestOf([]byte(value))]; isBound {
			env[i], found = name+"="+standIn, append(found, Item{Token, name, []byte(value)})
		}
	}
	return env, found
}
