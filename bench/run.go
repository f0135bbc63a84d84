package main

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"
)

func (l *lab) runCommand() {
	table("`run -- true` on a live mount (ms)", "Workload", "`envofs run`", "`dotenvx run`", "Faster by", "`envofs run --mask`", "Masking (MB/s)")
	const textSize = 500_000_000
	text := filepath.Join(l.newDir(), "text")
	check(os.WriteFile(text, prose(rand.New(rand.NewPCG(2, 2)), textSize), 0o644))
	defer os.Remove(text)
	hundred := &workload{name: "100 secrets", files: 1, secrets: 100}
	hundred.bundle = l.writeBundle(must(hundred.draft().Build(l.key)))
	for _, w := range append(l.named("small", "secrets"), hundred) {
		dir, _ := l.mount(w.bundle)
		// The same variables, in plaintext, which is dotenvx's quicker case.
		project := l.newDir()
		check(os.WriteFile(project+"/.env", must(os.ReadFile(dir+"/.envo/secrets/env")), 0o600))
		t := medians(21,
			func() time.Duration { return l.run(dir, "envofs", "run", "--no-mask", "--", "true") },
			func() time.Duration { return l.run(project, "dotenvx", "run", "--", "true") },
			func() time.Duration { return l.run(dir, "envofs", "run", "--mask", "--", "true") })
		rate := textSize / 1e6 / medians(11, func() time.Duration { return l.run(dir, "envofs", "run", "--mask", "--", "cat", text) })[0].Seconds()
		masking := number(rate)
		if w == hundred {
			masking += verdict(rate >= 500, "500")
		}
		row(w.name, t[0], t[1], against(t[1], t[0], map[string]float64{"small": 30}[w.name]), t[2], masking)
		l.down(dir)
	}
}
