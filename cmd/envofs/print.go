package main

import (
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"golang.org/x/term"

	"github.com/envofs/envofs/internal/doctor"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/pack"
)

// printLine writes one line of a result to stdout.
func printLine(format string, args ...any) {
	fmt.Println(message.ForTerminal(fmt.Sprintf(format, args...)))
}

// say writes one line of a message to stderr.
func say(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "envofs:", message.ForTerminal(fmt.Sprintf(format, args...)))
}

func printJSON(value any) error {
	_, err := os.Stdout.Write(message.JSON(value))
	return err
}

// decorated reports whether out may have colour and progress.
func decorated(out *os.File) bool {
	return os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" && term.IsTerminal(int(out.Fd()))
}

// levelLabel returns the function that labels the doctor's checks on out.
func levelLabel(out *os.File) func(doctor.Level) string {
	if !decorated(out) {
		return doctor.Level.Label
	}
	colours := map[doctor.Level]int{doctor.OK: 32, doctor.Warn: 33, doctor.Fail: 31}
	return func(level doctor.Level) string {
		return fmt.Sprintf("\x1b[%dm%s\x1b[0m", colours[level], level.Label())
	}
}

// printFindings writes to stderr the checks that are pressing.
func printFindings(report doctor.Report) {
	label := levelLabel(os.Stderr)
	for _, check := range report.Checks {
		if check.Pressing() {
			fmt.Fprint(os.Stderr, check.Format(label(check.Level)))
		}
	}
}

// appendRow adds a row for each value that is not empty, and labels the first.
func appendRow(rows [][]any, label string, values ...string) [][]any {
	for _, value := range values {
		if value != "" {
			rows = append(rows, []any{label, value})
			label = ""
		}
	}
	return rows
}

func printTable(rows [][]any) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = message.ForTerminal(fmt.Sprint(cell))
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

// changeLines returns rows of names for each kind of change, the variables first.
func changeLines(differences []pack.Difference) (lines [][]any) {
	for _, change := range []pack.Change{pack.Added, pack.Changed, pack.Removed} {
		var variables, others []string
		for _, d := range differences {
			if d.Change == change && d.Kind == pack.VariableItem {
				variables = append(variables, d.Name)
			} else if d.Change == change {
				others = append(others, d.String())
			}
		}
		if change == pack.Added {
			lines = appendRow(lines, string(change), message.Some(variables), message.Some(others))
		} else { // what may be lost is named in full
			lines = appendRow(lines, string(change), strings.Join(variables, ", "), strings.Join(others, ", "))
		}
	}
	return lines
}

// localTime shows a manifest's time to the minute.
func localTime(createdAt string) string {
	created, err := time.Parse(time.RFC3339, createdAt)
	if err != nil {
		return "at no known time"
	}
	return created.Local().Format("2006-01-02 15:04")
}

func sayNotes(notes []string) {
	for _, note := range notes {
		say("%s", note)
	}
}
