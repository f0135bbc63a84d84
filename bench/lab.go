package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/mount"
)

// A lab is a scratch directory with a home and a key of its own. Its methods
// panic on failure, which unwinds through the deferred clean-ups.
type lab struct {
	ctx       context.Context
	dir       string
	key       *crypto.Key
	env       []string
	envo      string
	workloads []*workload
	dirs      int
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func newLab(ctx context.Context) *lab {
	l := &lab{ctx: ctx, dir: must(os.MkdirTemp("", "envofs-bench-")), key: crypto.NewKey(), envo: os.Getenv("ENVO_BIN")}
	check(os.Setenv("PATH", must(filepath.Abs("bin"))+":"+os.Getenv("PATH")))
	l.env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + l.newDir(), "TMPDIR=" + l.newDir(), "ENVO_KEY=" + string(l.key.Hex().Bytes()),
		"GIT_AUTHOR_NAME=bench", "GIT_COMMITTER_NAME=bench", "EMAIL=bench@example.invalid",
	}
	return l
}

func (l *lab) close() {
	for _, m := range must(mount.ReadTable()) {
		if strings.HasPrefix(m.Point, l.dir+"/") {
			check(m.Unmount())
		}
	}
	check(os.RemoveAll(l.dir))
}

func (l *lab) newDir() string {
	l.dirs++
	dir := filepath.Join(l.dir, strconv.Itoa(l.dirs))
	check(os.Mkdir(dir, 0o755))
	return dir
}

func (l *lab) newRepository() string {
	dir := l.newDir()
	l.run(dir, "git", "init", "-q")
	return dir
}

// with returns the lab with more variables. Only commands may be run in it.
func (l *lab) with(env ...string) *lab {
	changed := *l
	changed.env = slices.Concat(l.env, env)
	return &changed
}

func (l *lab) command(dir string, argv ...string) *exec.Cmd {
	cmd := exec.CommandContext(l.ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = dir, l.env
	return cmd
}

// run runs a command in dir, with its output discarded, and returns how long it took.
func (l *lab) run(dir string, argv ...string) time.Duration {
	cmd := l.command(dir, argv...)
	// A file, since a pipe would make us wait for servers that inherit it.
	stderr := must(os.Create(filepath.Join(l.dir, "stderr")))
	defer stderr.Close()
	cmd.Stderr = stderr
	start := time.Now()
	err := cmd.Run()
	took := time.Since(start)
	if err != nil {
		log.Panicf("%q: %v\n%s", argv, err, must(os.ReadFile(stderr.Name())))
	}
	return took
}

// mount mounts a source, and returns where and how long that took.
func (l *lab) mount(source string) (dir string, took time.Duration) {
	dir = l.newDir()
	return dir, l.run("/", "envofs", "mount", source, dir)
}

func (l *lab) down(dir string) time.Duration { return l.run("/", "envofs", "down", dir) }

// envoIn times envo in a new directory, which it then removes.
func (l *lab) envoIn(args ...string) time.Duration {
	if l.envo == "" {
		return 0
	}
	dir := l.newDir()
	defer os.RemoveAll(dir)
	return l.run(dir, append([]string{l.envo}, args...)...)
}

// peak returns a command's peak memory in MiB. A child of ours would inherit our own.
func (l *lab) peak(argv ...string) float64 {
	dir := must(os.MkdirTemp(l.dir, "peak"))
	defer os.RemoveAll(dir)
	l.run(dir, append([]string{"/usr/bin/time", "-f", "%M", "-o", "peak"}, argv...)...)
	return must(strconv.ParseFloat(strings.TrimSpace(string(must(os.ReadFile(dir+"/peak")))), 64)) / 1024
}

func (l *lab) status(dir string) (status mount.Status) {
	check(json.Unmarshal(must(l.command("/", "envofs", "status", "--json", dir).Output()), &status))
	return status
}

// procNumber returns the number after a label in a file of /proc/PID.
func procNumber(pid int, file, label string) float64 {
	_, rest, _ := bytes.Cut(must(os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))), []byte(label))
	return must(strconv.ParseFloat(string(bytes.Fields(rest)[0]), 64))
}

// medians runs the contenders in turn, round after round, so that a slow spell
// of the machine falls on all of them. It returns each one's median.
func medians(rounds int, contenders ...func() time.Duration) []time.Duration {
	return medianColumns(rounds, func() (round []time.Duration) {
		for _, contender := range contenders {
			syscall.Sync() // no one pays for another's dirty pages
			round = append(round, contender())
		}
		return round
	})
}

func medianColumns(rounds int, round func() []time.Duration) []time.Duration {
	var columns [][]time.Duration
	for range rounds {
		for i, took := range round() {
			if i == len(columns) {
				columns = append(columns, nil)
			}
			columns[i] = append(columns[i], took)
		}
	}
	middles := make([]time.Duration, len(columns))
	for i, column := range columns {
		slices.Sort(column)
		middles[i] = column[len(column)/2]
	}
	return middles
}
