package main

import (
	"fmt"
	"os"
	"path/filepath"
	"time"
)

func (l *lab) gitStatus() {
	table("`git status` with 50,000 files (ms)", "Workload", "Before `up`", "After `up`", "After ÷ before")
	for _, w := range l.named("large") {
		repository := l.newRepository()
		for i := range 50_000 {
			dir := fmt.Sprintf("%s/dir-%d", repository, i/50)
			check(os.MkdirAll(dir, 0o755))
			check(os.WriteFile(fmt.Sprintf("%s/file-%d", dir, i), fmt.Append(nil, i%100), 0o644))
		}
		l.run(repository, "sh", "-c", "git add -A && git -c gc.auto=0 commit -qm files && sleep 1 && git status")
		status := func() time.Duration {
			l.run(repository, "git", "status")
			return l.run(repository, "git", "status")
		}
		t := medians(21, status, func() time.Duration {
			l.run(repository, "envofs", "up", w.bundle)
			defer l.down(repository)
			return status()
		})
		row(w.name, t[0], t[1], ratio(t[1], t[0]))
	}
}

func (l *lab) idle() {
	const period = 20 * time.Second
	table(fmt.Sprint("An idle mount, over ", period), "Workload", "CPU of the server (ms)", "Server, resident (MiB)", "Of that, not shared code", "Janitor, beyond shared code (MiB)", "Together")
	for _, w := range l.named("small") {
		dir, _ := l.mount(w.bundle)
		l.run(dir+"/.envo/skills", readAll...)
		server := l.status(dir).PID
		var janitor int
		threads := must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*", server)))
		for _, thread := range threads {
			_, _ = fmt.Sscan(string(must(os.ReadFile(thread+"/children"))), &janitor)
		}
		cpu := func() (nanoseconds float64) {
			for _, thread := range threads {
				nanoseconds += procNumber(server, "task/"+filepath.Base(thread)+"/schedstat", "")
			}
			return nanoseconds
		}
		time.Sleep(2 * time.Second)
		before := cpu()
		time.Sleep(period)
		resident, private := procNumber(server, "status", "VmRSS:")/1024, procNumber(janitor, "status", "RssAnon:")/1024
		own := procNumber(server, "status", "RssAnon:") / 1024
		row(w.name, fmt.Sprintf("%.2f", (cpu()-before)/1e6), resident, own, private, number(resident+private)+verdict(resident+private < 20, "under 20"))
		l.down(dir)
	}
}

func (l *lab) commands() {
	registry, stop := l.startRegistry()
	defer stop()
	table("The other commands (ms)", "Workload", "`pack`", "`pack --set`", "`push`", "`doctor`", "`status`", "`refresh`, unchanged", "`scan` of the skills", "Open a guarded secret", "`down`")
	for _, w := range l.named() {
		t := medianColumns(min(w.rounds, 5), func() []time.Duration {
			store, dir := l.newDir(), l.newRepository()
			defer os.RemoveAll(store)
			ref := fmt.Sprint("bench/", l.dirs)
			l.run(dir, "envofs", "up", w.bundle, "--secrets", "guarded")
			packAll, author := append([]string{"envofs"}, l.packAll(w, ref)...), l.with("XDG_DATA_HOME="+store)
			l.run("/", "sync")
			return []time.Duration{
				author.run(dir, packAll...),
				author.with("NEW=one-more-value").run(dir, "envofs", "pack", ref, "--set", "NEW"),
				author.with(registry...).run(dir, "envofs", "push", ref),
				l.run(dir, "envofs", "doctor"),
				l.run(dir, "envofs", "status"),
				l.run(dir, "envofs", "refresh"),
				l.run(dir, "envofs", "scan", w.bundle, w.dir+"/skills"),
				openSecret(dir),
				l.down(dir),
			}
		})
		cells := []any{w.name}
		for _, took := range t {
			cells = append(cells, took)
		}
		row(cells...)
	}
}

// openSecret times reading one value from this process. If an agent started
// the benchmark the guard refuses, after the same work.
func openSecret(workdir string) time.Duration {
	return medians(101, func() time.Duration {
		start := time.Now()
		if _, err := os.ReadFile(workdir + "/.envo/secrets/keys/SECRET_0"); !os.IsPermission(err) {
			check(err)
		}
		return time.Since(start)
	})[0]
}
