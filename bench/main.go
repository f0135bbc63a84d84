// Bench measures envofs beside its peers in one run, and prints the tables of
// docs/performance.md. `make bench` runs it.
//
// It needs bin/ to be built, gocryptfs, rg, git, dotenvx and ip on PATH, envo
// in ENVO_BIN and iron-proxy in IRON_PROXY_BIN. Without those two, their columns stay empty.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/pflag"
)

var sections = []struct {
	name string
	run  func(*lab)
}{
	{"ready", (*lab).ready},
	{"registry", (*lab).registry},
	{"store", (*lab).store},
	{"members", (*lab).members},
	{"reads", (*lab).reads},
	{"refresh", (*lab).refresh},
	{"run", (*lab).runCommand},
	{"agent", (*lab).agentCommand},
	{"broker", (*lab).broker},
	{"git", (*lab).gitStatus},
	{"idle", (*lab).idle},
	{"commands", (*lab).commands},
	{"interfaces", (*lab).interfaces},
	{"daily", (*lab).daily},
}

func main() {
	var sectionNames []string
	for _, section := range sections {
		sectionNames = append(sectionNames, section.name)
	}
	only := pflag.StringSlice("only", nil, "run only these sections: "+strings.Join(sectionNames, ", "))
	names := pflag.StringSlice("workloads", nil, "use only these workloads")
	skills := pflag.String("skills", "", "a directory of real skills, to measure as one more workload")
	pflag.Parse()
	log.SetFlags(0)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	l := newLab(ctx)
	defer l.close()
	l.workloads = workloads(*skills)
	if len(*names) > 0 {
		l.workloads = slices.DeleteFunc(l.workloads, func(w *workload) bool { return !slices.Contains(*names, w.name) })
	}
	for _, section := range sections {
		if len(*only) == 0 || slices.Contains(*only, section.name) {
			section.run(l)
		}
	}
	fmt.Println()
}
