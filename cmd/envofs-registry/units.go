package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/envofs/envofs/internal/registry"
)

// A byteSize is a flag's value, up to the largest bundle that a client takes.
type byteSize int64

func (s *byteSize) Type() string   { return "SIZE" }
func (s *byteSize) String() string { return fmt.Sprintf("%dMiB", *s>>20) }

func (s *byteSize) Set(text string) error {
	digits := strings.TrimRight(text, "KMGiB")
	unit := map[string]int64{"": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}[text[len(digits):]]
	n, err := strconv.ParseUint(digits, 10, 32)
	if size := int64(n) * unit; err == nil && size > 0 && size <= registry.MaxSize {
		*s = byteSize(size)
		return nil
	}
	return errors.New("give a whole number of bytes, KiB, MiB or GiB, up to 2GiB")
}

const (
	day         = 24 * time.Hour
	maxLifetime = 3650 * day
)

// A lifetime is a flag's value: a duration, or a number of days.
type lifetime time.Duration

func (l *lifetime) Type() string   { return "DURATION" }
func (l *lifetime) String() string { return fmt.Sprintf("%dd", time.Duration(*l)/day) }

func (l *lifetime) Set(text string) error {
	length, err := time.ParseDuration(text)
	if digits, ok := strings.CutSuffix(text, "d"); ok {
		var days uint64
		days, err = strconv.ParseUint(digits, 10, 16)
		length = time.Duration(days) * day
	}
	if err != nil || length <= 0 || length > maxLifetime {
		return errors.New("give a duration such as 12h or 30d, up to 3650d")
	}
	*l = lifetime(length)
	return nil
}
