package main

import (
	"log"
	"os"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// interfaces times the same work through each way in which users ask for it.
func (l *lab) interfaces() {
	chosen := l.named("small", "large", "many", "secrets", "tenfold")
	columns, names := []any{"Work", "Through"}, [][2]string{}
	var times [][]time.Duration
	for _, w := range chosen {
		columns = append(columns, w.name)
		var column []time.Duration
		names, column = l.throughEachInterface(w)
		times = append(times, column)
	}
	table("The same work through each interface (ms)", columns...)
	for i, name := range names {
		cells := []any{name[0], name[1]}
		for _, column := range times {
			cells = append(cells, column[i])
		}
		row(cells...)
	}
}

func (l *lab) throughEachInterface(w *workload) (names [][2]string, times []time.Duration) {
	dir := l.newRepository()
	l.run(dir, "envofs", "up", w.bundle)
	defer l.down(dir)
	agent, stop := l.startAgent(dir, []string{"envofs", "run", "--agent", "--"})
	defer stop()
	session := must(mcp.NewClient(&mcp.Implementation{Name: "bench"}, nil).Connect(l.ctx, &mcp.CommandTransport{Command: l.command(dir, "envofs", "mcp")}, nil))
	defer session.Close()

	command := func(l *lab, argv ...string) func() { return func() { l.run(dir, argv...) } }
	read := func(file string) func() { return func() { must(os.ReadFile(dir + "/.envo/" + file)) } }
	tool := func(name string) func() {
		return func() {
			if must(session.CallTool(l.ctx, &mcp.CallToolParams{Name: name})).IsError {
				log.Panicf("the MCP tool %s failed", name)
			}
		}
	}
	var contenders []func() time.Duration
	for _, way := range []struct {
		work, through string
		do            func()
	}{
		{"Refresh, unchanged", "the shell", command(l, "envofs", "refresh")},
		{"", "the control file", func() { check(os.WriteFile(dir+"/.envo/control/refresh", []byte("1"), 0)) }},
		{"", "MCP", tool("refresh")},
		{"Doctor", "the shell", command(l, "envofs", "doctor")},
		{"", "the file", read("doctor")},
		{"", "MCP", tool("doctor")},
		{"Names", "the shell", command(l, "envofs", "status", "--json", ".")},
		{"", "the file", read("control/status")},
		{"", "MCP", tool("secrets_list")},
		{"A command that prints", "the shell, masked", command(l, "envofs", "run", "--mask", "--", "echo", "hello")},
		{"", "`enter`, masked", command(l, dir+"/.envo/enter", "--mask", "echo", "hello")},
		{"", "an agent's shell", command(agent, "bash", "-c", "echo hello")},
	} {
		names = append(names, [2]string{way.work, way.through})
		contenders = append(contenders, func() time.Duration {
			start := time.Now()
			way.do()
			return time.Since(start)
		})
	}
	return names, medians(min(w.rounds, 11), contenders...)
}
