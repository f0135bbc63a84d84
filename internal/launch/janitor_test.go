package launch

import (
	"strings"
	"testing"
)

func TestCauseOfDeathQuotesOnlyTheRuntime(t *testing.T) {
	for lastWords, want := range map[string]string{
		"": "killed",
		"runtime: failed to create new OS thread (have 9 already; errno=11)\nfatal error: newosproc\n": "ulimit -u",
		"fatal error: runtime: out of memory\n\nCANARY":                                                "out of memory",
		"panic: runtime error: index out of range [1]\nCANARY":                                         "index out of range",
		"panic: CANARY\n": "it crashed",
	} {
		if got := causeOfDeath(lastWords); !strings.Contains(got, want) || strings.Contains(got, "CANARY") {
			t.Errorf("%q: got %q", lastWords, got)
		}
	}
}
