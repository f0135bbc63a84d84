package secret

import (
	"slices"
	"strings"

	"github.com/envofs/envofs/internal/mask"
	"github.com/envofs/envofs/internal/proc"
)

// A bound value may lie in a file, or the user's shell may have exported it under any name.
// A listing has no such value to compare with, so it has a fingerprint of each that cannot be guessed.
const (
	// fingerprintKind is that of an item whose value is a fingerprint, a space and the stand-in.
	fingerprintKind Kind = 'f'
	// shortestUnguessable is for a value that does not read as words.
	shortestUnguessable = 24
)

// fingerprints returns the items by which masking and WithoutBound know the bound values.
func (h Handout) fingerprints() (items []Item) {
	for _, b := range h.hidden() {
		withValue(b.Value, func(value []byte) {
			if len(value) >= shortestUnguessable && !readsAsWords(value) {
				items = append(items, Item{fingerprintKind, b.Name, []byte(mask.FingerprintOf(value).String() + " " + b.StandIn)})
			}
		})
	}
	return items
}

func (item Item) fingerprint() (f mask.Fingerprint, standIn string, ok bool) {
	if item.Kind != fingerprintKind {
		return f, "", false
	}
	text, standIn, _ := strings.Cut(string(item.Value), " ")
	f, ok = mask.ParseFingerprint(text)
	return f, standIn, ok
}

// WithoutBound returns an inherited environment with stand-ins in place of bound
// values, and the values that it has thus come to know, for masking.
func WithoutBound(inherited proc.Environment, items []Item) (env proc.Environment, found []Item) {
	env = slices.Clone(inherited)
	for _, item := range items {
		fingerprint, standIn, ok := item.fingerprint()
		if !ok {
			continue
		}
		for i, variable := range env {
			if name, value, _ := strings.Cut(variable, "="); fingerprint.Matches([]byte(value)) {
				env[i], found = name+"="+standIn, append(found, Item{Token, name, []byte(value)})
			}
		}
	}
	return env, found
}
