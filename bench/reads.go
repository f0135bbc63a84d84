package main

import (
	"os"
	"os/exec"
	"slices"
	"time"
)

var readAll = []string{"find", ".", "-type", "f", "-exec", "cat", "{}", "+"}

// Each follows the last on one mount, so only the first meets a cold cache.
var readTasks = []struct {
	name    string
	argv    []string
	targets map[string]float64 // by workload, against gocryptfs as it comes
}{
	{"first read", readAll, map[string]float64{"large": 2, "huge": 2}},
	{"second read", readAll, map[string]float64{"large": 4}},
	{"`rg`", []string{"rg", "-uuu", "-c", "agent", "."}, nil},
	{"`find`", []string{"find", ".", "-size", "+1"}, nil},
	{"`tar`", []string{"sh", "-c", "tar cf - . | cat"}, nil},
}

func (l *lab) reads() {
	table("Reading every file (ms)", "Workload", "Task", "envofs", "gocryptfs", "Faster by", "gocryptfs `-kernel_cache`", "Faster by", "tmpfs")
	for _, w := range l.named("large", "wide", "many", "huge", "real") {
		l.readWorkload(w)
	}
}

func (l *lab) readWorkload(w *workload) {
	memory := must(os.MkdirTemp("/dev/shm", "envofs-bench-"))
	defer os.RemoveAll(memory)
	l.run("/", "cp", "-R", w.dir+"/skills/.", memory)

	vault, password := l.newDir(), []string{"-q", "-nosyslog", "-extpass", "echo throwaway"}
	defer os.RemoveAll(vault)
	l.run("/", slices.Concat([]string{"gocryptfs", "-init", "-scryptn", "10"}, password, []string{vault})...)
	inGocryptfs := func(do func(dir string) []time.Duration, flags ...string) []time.Duration {
		dir := l.newDir()
		l.run("/", slices.Concat([]string{"gocryptfs"}, flags, password, []string{vault, dir})...)
		defer exec.Command("fusermount3", "-uz", dir).Run() //nolint:errcheck // also after an interrupt
		return do(dir)
	}
	inGocryptfs(func(dir string) []time.Duration { return []time.Duration{l.run("/", "cp", "-R", memory+"/.", dir)} })

	tasks := func(dir string) (times []time.Duration) {
		warmFreeMemory(memory, 2*(w.bytes+w.bigFile))
		for _, task := range readTasks {
			times = append(times, l.run(dir, task.argv...))
		}
		return times
	}
	rounds := min(w.rounds, 5)
	if w.files >= 50_000 {
		rounds = 1 // a round takes gocryptfs minutes
	}
	t := medianColumns(rounds, func() []time.Duration {
		l.run("/", "sync")
		dir, _ := l.mount(w.bundle)
		ours := tasks(dir + "/.envo/skills")
		l.down(dir)
		return slices.Concat(ours, inGocryptfs(tasks), inGocryptfs(tasks, "-kernel_cache"), tasks(memory))
	})
	for i, task := range readTasks {
		ours, plain, cached, tmpfs := t[i], t[len(readTasks)+i], t[2*len(readTasks)+i], t[3*len(readTasks)+i]
		row(w.name, task.name, ours, plain, against(plain, ours, task.targets[w.name]), cached, ratio(cached, ours), tmpfs)
	}
}

// warmFreeMemory fills and frees some memory, through a file in a tmpfs. The host of a
// virtual machine takes back pages that have been free for a moment, and the first
// contender would pay to fetch those that the next one then finds ready.
func warmFreeMemory(tmpfs string, size int) {
	file := must(os.CreateTemp(tmpfs, ""))
	check(os.Remove(file.Name()))
	zeros := make([]byte, 1<<20)
	for range size/len(zeros) + 1 {
		must(file.Write(zeros))
	}
	check(file.Close())
}
