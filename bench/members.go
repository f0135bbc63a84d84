package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/envofs/envofs/crypto"
)

// members compares a start with a shared key and one with a long list of members,
// on a machine that has seen both environments.
func (l *lab) members() {
	registry, stop := l.startRegistry()
	defer stop()
	table("`run SOURCE -- true` with 100 members and 200 changes of members (ms)", "Workload", "Source", "With members", "With a shared key", "Result")
	for _, w := range l.named("small", "medium", "large") {
		home := l.newDir()
		writer := l.with("HOME=" + home)
		shared, signed := "shared/"+w.name, "signed/"+w.name
		packAll := func(ref string) []string { return slices.Concat([]string{"envofs"}, l.packAll(w, ref)) }
		// The skills come after the members, so that each new key need not seal them again.
		variables := packAll(signed)
		if i := slices.Index(variables, "--skill"); i >= 0 {
			variables = variables[:i]
		}
		writer.run("/", variables...)
		writer.growMembers(signed)
		bundle := func(ref string) string { return filepath.Join(home, filepath.Dir(ref)+".envopack") }
		for _, ref := range []string{shared, signed} {
			writer.run("/", append(packAll(ref), "--bundle", bundle(ref))...)
			writer.with(registry...).run("/", "envofs", "push", ref)
		}
		compare := func(name string, reader *lab, withMembers, withSharedKey string) {
			run := func(source string) func() time.Duration {
				reader.run("/", "envofs", "run", source, "--", "true")
				return func() time.Duration { return reader.run("/", "envofs", "run", source, "--", "true") }
			}
			t := medians(41, run(withMembers), run(withSharedKey))
			row(w.name, name, t[0], t[1], ratio(t[0], t[1])+verdict(t[0] <= t[1]*3/2, "at most 1.5×"))
		}
		compare("store", writer, signed, shared)
		compare("bundle", writer, bundle(signed), bundle(shared))
		compare("registry", writer.with(registry...), signed, shared)
	}
}

// growMembers brings an environment to 100 members, and then replaces 50 of them.
func (l *lab) growMembers(ref string) {
	add := func(n int) {
		key := crypto.NewKey()
		defer key.Close()
		l.run("/", "envofs", "members", "add", ref, key.Identity().String(), "--name", fmt.Sprint("member-", n))
	}
	for n := range 99 {
		add(n)
	}
	for n := range 50 {
		l.run("/", "envofs", "members", "remove", ref, fmt.Sprint("member-", n))
		add(99 + n)
	}
}
