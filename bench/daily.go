package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// A shop is a project directory whose environment is in a store of its own.
type shop struct {
	*lab
	name, dir string
}

func (l *lab) newShop(name string, secrets, versions int) shop {
	s := shop{l.with("XDG_DATA_HOME=" + l.newDir()), name, l.newRepository()}
	w := &workload{name: "daily", files: 10, bytes: 20_000, secrets: secrets}
	s.envofs("init", "shop/dev")
	s.envofs("pack", "--from", l.writeBundle(must(w.draft().Build(l.key))))
	s.envofs("pack", "shop/staging", "--from", "shop/dev")
	for version := 2; version <= versions; version++ {
		s.with(fmt.Sprint("SECRET_1=value-of-version-", version)).run(s.dir, "envofs", "pack", "--set", "SECRET_1")
	}
	return s
}

func (s shop) envofs(args ...string) time.Duration {
	return s.run(s.dir, append([]string{"envofs"}, args...)...)
}

// readingCommands should take at most three times as long as `envofs run -- true`.
var readingCommands = []string{
	"get SECRET_0", "export --format dotenv", "export --format json", "export --format shell", "inspect",
	"diff shop/dev@1 shop/dev", "ls", "allow", "id", "run --keep SECRET_0 -- true",
}

func (l *lab) daily() {
	shops := []shop{l.newShop("20 secrets", 20, 2), l.newShop("2,000 secrets", 2000, 2), l.newShop("1,000 versions", 20, 1000)}
	table("A project's commands (ms)", "Command", shops[0].name, shops[1].name, shops[2].name, "Highest ÷ `run -- true`")
	for _, command := range append([]string{"run -- true"}, readingCommands...) {
		cells, worst := []any{"`" + command + "`"}, 0.0
		for _, s := range shops {
			t := medians(21, func() time.Duration { return s.envofs(strings.Fields(command)...) },
				func() time.Duration { return s.envofs("run", "--no-mask", "--", "true") })
			cells, worst = append(cells, t[0]), max(worst, t[0].Seconds()/t[1].Seconds())
		}
		row(append(cells, number(worst)+"×"+verdict(worst <= 3, "at most 3×"))...)
	}
	for _, command := range l.writingCommands() {
		cells := []any{"`" + command.name + "`"}
		for _, s := range shops {
			cells = append(cells, medians(5, func() time.Duration { return command.run(s) })[0])
		}
		row(append(cells, 0.0)...)
	}

	table("Finding the project file (ms)", "From", "`run -- true`", "`run SOURCE -- true` outside a project", "Adds")
	s := shops[0]
	deep := filepath.Join(s.dir, "a/b/c/d/e/f")
	check(os.MkdirAll(deep, 0o755))
	t := medians(301, func() time.Duration { return s.run(deep, "envofs", "run", "--", "true") },
		func() time.Duration { return s.run("/", "envofs", "run", "shop/dev", "--", "true") })
	row("Six directories below it", t[0], t[1], fmt.Sprintf("%.2f", (t[0]-t[1]).Seconds()*1000)+verdict(t[0]-t[1] < time.Millisecond/2, "under 0.5"))
}

type shopCommand struct {
	name string
	run  func(shop) time.Duration
}

// writingCommands have no target, and neither has log, which reads every version.
func (l *lab) writingCommands() []shopCommand {
	changes := 0
	next := func() string {
		changes++
		return fmt.Sprint("changed-value-", changes)
	}
	context := filepath.Join(l.newDir(), "context.md")
	return []shopCommand{
		{"log", func(s shop) time.Duration { return s.envofs("log") }},
		{"init", func(s shop) time.Duration { return s.run(l.newDir(), "envofs", "init", "shop/dev") }},
		{"edit", func(s shop) time.Duration {
			return s.with("EDITOR=sed -i s/^SECRET_2=.*/SECRET_2="+next()+"/").run(s.dir, "envofs", "edit")
		}},
		{"pack --context", func(s shop) time.Duration {
			check(os.WriteFile(context, fmt.Appendf(nil, "Deploy on day %d.", len(next())+changes), 0o644))
			return s.envofs("pack", "--context", context)
		}},
		{"pack --from", func(s shop) time.Duration { return s.envofs("pack", "shop/"+next(), "--from", "shop/dev") }},
		{"rollback", func(s shop) time.Duration { return s.envofs("rollback", "@1", "--old-secrets") }},
		{"pack --mine", func(s shop) time.Duration {
			defer s.envofs("pack", "--mine", "--unset", "SECRET_3")
			return s.with("SECRET_3="+next()).run(s.dir, "envofs", "pack", "--mine", "--set", "SECRET_3")
		}},
		{"up --switch", func(s shop) time.Duration {
			s.envofs("up", "shop/staging")
			defer s.down(s.dir)
			return s.envofs("up", "--switch")
		}},
	}
}
