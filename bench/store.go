package main

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

// packAll returns the command that packs a workload as ref, less the program's name.
func (l *lab) packAll(w *workload, ref string) []string {
	view, _ := l.mount(w.bundle)
	defer l.down(view)
	vars := filepath.Join(l.newDir(), "vars")
	check(os.WriteFile(vars, must(os.ReadFile(view+"/.envo/secrets/env")), 0o600))
	args := []string{"pack", ref, "--from-env", vars, "--harness", "claude-code"}
	for _, skill := range must(filepath.Glob(w.dir + "/skills/*")) {
		args = append(args, "--skill", skill)
	}
	return args
}

// withStore returns the lab with a new local store that holds the workloads, each
// as store/NAME, and the directory of that store.
func (l *lab) withStore(envofs string, workloads ...*workload) (_ *lab, dir string) {
	dir = l.newDir()
	stocked := l.with("XDG_DATA_HOME=" + dir)
	for _, w := range workloads {
		stocked.run("/", slices.Concat([]string{envofs}, l.packAll(w, "store/"+w.name))...)
	}
	return stocked, dir
}

func (l *lab) store() {
	chosen := l.named("small", "large")
	if len(chosen) < 2 {
		return
	}
	large := chosen[1]
	ours, store := l.withStore("envofs", chosen...)
	defer os.RemoveAll(store)
	table("The local store", "Measure", "envofs", "Beside", "Result")

	run := func(ref string) func() time.Duration {
		return func() time.Duration { return ours.run("/", "envofs", "run", ref, "--no-mask", "--", "true") }
	}
	t := medians(21, run("store/large"), run("store/small"))
	row("`run SOURCE -- true`: large, beside small (ms)", t[0], t[1], ratio(t[0], t[1])+verdict(t[0] <= t[1]*3/2, "at most 1.5×"))

	var resident float64
	t = medians(large.rounds, func() time.Duration {
		dir := l.newDir()
		defer l.down(dir)
		took := ours.run("/", "envofs", "mount", "store/large", dir)
		resident = max(resident, procNumber(l.status(dir).PID, "status", "VmRSS:")/1024)
		return took
	}, func() time.Duration { return l.envoIn("pull", large.dir) })
	row("Store to ready view: large, beside `envo pull` (ms)", t[0], t[1], against(t[1], t[0], 100))
	row("Memory of that mount before a skill is read (MiB)", resident, 0.0, number(resident)+verdict(resident <= 30, "at most 30"))

	released := l.released()
	theirs, oldStore := l.withStore(released, large)
	defer os.RemoveAll(oldStore)
	versions := 0
	set := func(l *lab, envofs string) func() time.Duration {
		return func() time.Duration {
			versions++
			return l.with(fmt.Sprint("NEW=one-more-value-", versions)).run("/", envofs, "pack", "store/large", "--set", "NEW")
		}
	}
	before, oldBefore := diskUsage(store), diskUsage(oldStore)
	t = medians(large.rounds, set(ours, "envofs"), set(theirs, released))
	each, oldEach := (diskUsage(store)-before)/float64(large.rounds), (diskUsage(oldStore)-oldBefore)/float64(large.rounds)
	row("Disk for `pack --set`: large, beside the first release (KiB)", each, oldEach, number(each)+verdict(each <= 64, "at most 64"))
	row("Time for `pack --set`: large, beside the first release (ms)", t[0], t[1], against(t[1], t[0], 3))

	l.writersMemory()
}

// diskUsage returns the KiB that the files and directories below dir take up.
func diskUsage(dir string) (size float64) {
	check(filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			size += float64(info.Sys().(*syscall.Stat_t).Blocks) / 2
		}
		return err
	}))
	return size
}

// writersMemory measures each way in which a writer comes to hold a bundle.
func (l *lab) writersMemory() {
	registry, stop := l.startRegistry()
	defer stop()
	table("Peak memory of a writer (MiB)", "Workload", "Files", "First `pack --bundle`", "First `push`", "`pack --bundle` that merges", "`push` that merges", "`push` of a bundle file", "Highest")
	for _, w := range l.named("large", "huge") {
		ref, homes := "memory/"+w.name, l.newDir()
		ann, bob := l.with("HOME="+homes+"/ann", "A=a-value-of-anns"), l.with("HOME="+homes+"/bob", "B=a-value-of-bobs")
		shared := homes + "/team.envopack"
		peaks := []float64{
			ann.peak(slices.Concat([]string{"envofs"}, l.packAll(w, ref), []string{"--bundle", shared})...),
			ann.with(registry...).peak("envofs", "push", ref),
		}
		bob.run("/", "envofs", "pack", ref, "--set", "B", "--bundle", shared)
		bob.with(registry...).run("/", "envofs", "push", ref)
		ann.run("/", "envofs", "pack", ref, "--set", "A")
		merging := ann.with(registry...).peak("envofs", "push", ref)
		bob.run("/", "envofs", "pack", ref, "--require", "B")
		peaks = append(peaks, bob.with(registry...).peak("envofs", "pack", ref, "--bundle", shared), merging,
			bob.with(registry...).peak("envofs", "push", shared))

		files := float64(w.bytes+w.bigFile) / (1 << 20)
		limit := 2.2*files + 30
		highest := number(slices.Max(peaks)) + verdict(slices.Max(peaks) <= limit, "at most "+number(limit))
		row(w.name, files, peaks[0], peaks[1], peaks[2], peaks[3], peaks[4], highest)
		check(os.RemoveAll(homes))
	}
}
