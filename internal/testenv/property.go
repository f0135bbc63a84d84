package testenv

import (
	"flag"
	"os"
)

// SeedProperties makes property tests draw the same cases on every run, unless
// RAPID_SEED or -rapid.seed asks for others. Call it from TestMain.
func SeedProperties() {
	if os.Getenv("RAPID_SEED") == "" {
		_ = flag.Set("rapid.seed", "1") // fails only where rapid is not in use
	}
}
