package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/envofs/envofs/crypto"
)

// peer runs envo only once on the workloads that take it most of a minute, and
// not on the largest, since it needs over six times a bundle in memory.
func (w *workload) peer(run func() time.Duration) func() time.Duration {
	switch {
	case w.bigFile > 256<<20:
		return func() time.Duration { return 0 }
	case w.files >= 50_000:
		return sync.OnceValue(run)
	}
	return run
}

func (l *lab) ready() {
	type memory struct{ ours, envo float64 }
	peaks := map[*workload]memory{}
	table("Bundle to ready view (ms)", "Workload", "Bundle (MiB)", "`envofs mount`", "`envo up`", "Faster by", "`envofs up`", "up ÷ mount")
	for _, w := range l.named() {
		var peak memory
		envoUp := w.peer(func() time.Duration { return l.envoIn("up", w.bundle) })
		t := medians(w.rounds, func() time.Duration {
			dir, took := l.mount(w.bundle)
			peak.ours = max(peak.ours, procNumber(l.status(dir).PID, "status", "VmHWM:")/1024)
			l.down(dir)
			return took
		}, envoUp, func() time.Duration {
			dir := l.newRepository()
			defer l.down(dir)
			syscall.Sync()
			return l.run(dir, "envofs", "up", w.bundle)
		})
		slowdown := ratio(t[2], t[0])
		if w.name == "medium" {
			slowdown += verdict(t[2] <= t[0]*3/2, "at most 1.5×")
		}
		row(w.name, w.bundleMiB(), t[0], t[1], against(t[1], t[0], w.readyTarget), t[2], slowdown)
		if t[1] > 0 && w.readyTarget > 0 {
			peak.envo = l.peak(l.envo, "up", w.bundle)
		}
		peaks[w] = peak
	}

	table("Peak memory (MiB)", "Workload", "envofs server", "`envo up`")
	for _, w := range l.named() {
		ours := number(peaks[w].ours)
		if limit := 1.2*w.bundleMiB() + 20; w.name == "large" {
			ours += verdict(peaks[w].ours <= limit, "at most "+number(limit))
		}
		row(w.name, ours, peaks[w].envo)
	}

	l.readyWithManySecrets()

	table("Pack directory to ready view (ms)", "Workload", "`envofs mount`", "`envo pull`", "Faster by")
	for _, w := range l.named() {
		t := medians(w.rounds, func() time.Duration { return l.mountOnce(w.dir) }, w.peer(func() time.Duration { return l.envoIn("pull", w.dir) }))
		row(w.name, t[0], t[1], against(t[1], t[0], w.dirTarget))
	}
}

func (l *lab) readyWithManySecrets() {
	table("Bundle to ready view, by the number of secrets (ms)", "20 secrets", "2,000 secrets", "2,000 ÷ 20")
	mountWith := func(secrets int) func() time.Duration {
		w := &workload{name: "secrets", files: 10, bytes: 20_000, secrets: secrets}
		bundle := l.writeBundle(must(w.draft().Build(l.key)))
		return func() time.Duration { return l.mountOnce(bundle) }
	}
	t := medians(41, mountWith(20), mountWith(2000))
	row(t[0], t[1], ratio(t[1], t[0])+verdict(t[1] <= t[0]*6/5, "at most 1.2×"))
}

func (l *lab) mountOnce(source string) time.Duration {
	dir, took := l.mount(source)
	l.down(dir)
	return took
}

// startRegistry serves a new store on loopback until stop is called, and
// returns the variables that lead to it.
func (l *lab) startRegistry() (env []string, stop func()) {
	store := l.newDir()
	token := must(l.command("/", "envofs-registry", "token", "create", "bench", "--scope", "push", "--store", store).Output())
	server := l.command("/", "envofs-registry", "serve", "--store", store, "--listen", "127.0.0.1:0", "--max-size", "2GiB")
	logs := bufio.NewScanner(must(server.StderrPipe()))
	check(server.Start())
	var first struct{ URL string }
	logs.Scan()
	check(json.Unmarshal(logs.Bytes(), &first))
	go func() {
		for logs.Scan() {
		}
	}()
	return []string{"ENVO_REGISTRY=" + first.URL, "ENVO_TOKEN=" + strings.TrimSpace(string(token))}, func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	}
}

func (l *lab) registry() {
	env, stop := l.startRegistry()
	defer stop()
	chosen := l.named("small", "medium", "large")
	cache := l.newDir()
	defer func(before []string) { l.env = before }(l.env)
	l.env = slices.Concat(l.env, env, []string{"XDG_CACHE_HOME=" + cache})

	table("Registry on loopback to ready view (ms)", "Workload", "`envofs mount`", "`envo up`", "Faster by", "`envofs mount`, cached", "Faster by")
	for _, w := range chosen {
		ref := "bench/" + w.name
		l.run("/", "envofs", "push", w.dir, "--ref", ref)
		t := medians(w.rounds, func() time.Duration {
			check(os.RemoveAll(cache + "/envofs"))
			return l.mountOnce(ref)
		}, func() time.Duration { return l.envoIn("up", ref) }, func() time.Duration { return l.mountOnce(ref) })
		row(w.name, t[0], t[1], against(t[1], t[0], w.registryTarget), t[2], ratio(t[1], t[2]))
	}
}

func (l *lab) refresh() {
	table("Refresh with one file changed (ms)", "Workload", "`envofs refresh`", "`envo up` again", "Faster by", "Bytes decrypted by reading all again")
	for _, w := range l.named("small", "large") {
		latest := must(w.draft().Build(l.key))
		source := l.writeBundle(latest)
		dir, _ := l.mount(source)
		materialised := l.newDir()
		envoUp := func() time.Duration {
			if l.envo == "" {
				return 0
			}
			return l.run(materialised, l.envo, "up", source)
		}
		envoUp()
		var decrypted uint64
		t := medians(w.rounds, func() time.Duration {
			draft := latest.Next()
			draft.SkillFiles = slices.Clone(must(latest.Skills()[0].Load()))
			draft.SkillFiles[0].Content = crypto.Seal(fmt.Appendf(nil, "version %4d", draft.Manifest.PackVersion))
			latest = must(draft.Build(l.key))
			check(os.Rename(l.writeBundle(latest), source))
			l.run(dir+"/.envo/skills", readAll...)
			syscall.Sync()
			before := l.status(dir).Counters.BytesDecrypted
			took := l.run(dir, "envofs", "refresh")
			l.run(dir+"/.envo/skills", readAll...)
			decrypted = l.status(dir).Counters.BytesDecrypted - before
			return took
		}, envoUp)
		row(w.name, t[0], t[1], against(t[1], t[0], map[string]float64{"large": 20}[w.name]), decrypted)
		l.down(dir)
	}
}
