package agent

import (
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// scriptAt returns where the script is in a command such as `bash -lc SCRIPT`, or 0.
func scriptAt(args []string) int {
	shell := afterWrappers(args)
	if shell >= len(args) || !slices.Contains([]string{"sh", "bash", "dash", "zsh"}, filepath.Base(args[shell])) {
		return 0
	}
	hasScript := false
	for at := shell + 1; at < len(args); at++ {
		switch arg := args[at]; {
		case !strings.HasPrefix(arg, "-") && hasScript:
			return at
		case !strings.HasPrefix(arg, "-"):
			return 0
		case strings.HasPrefix(arg, "--"):
		default:
			hasScript = hasScript || strings.Contains(arg, "c")
			if strings.HasSuffix(arg, "o") { // as in -eo pipefail
				at++
			}
		}
	}
	return 0
}

// callsInScript finds the agents that a script names as commands, in order. It
// finds none in a script that bash could not read.
func callsInScript(script string) (calls []call) {
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		return nil
	}
	for node := range syntax.Preorder(file) {
		command, ok := node.(*syntax.CallExpr)
		if !ok {
			continue
		}
		words := make([]string, len(command.Args))
		for i, word := range command.Args {
			words[i] = literal(word.Parts)
		}
		// The script may change PATH or the directory first, so names are not resolved.
		if c, found := findCall(words, func(string) string { return "" }); found {
			c.at = int(command.Args[c.at-1].End().Offset())
			calls = append(calls, c)
		}
	}
	slices.SortFunc(calls, func(a, b call) int { return a.at - b.at })
	return calls
}

// literal returns a word without its quotes, and with "$" for each expansion.
func literal(parts []syntax.WordPart) string {
	var text strings.Builder
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			text.WriteString(part.Value)
		case *syntax.SglQuoted:
			text.WriteString(part.Value)
		case *syntax.DblQuoted:
			text.WriteString(literal(part.Parts))
		default:
			text.WriteByte('$')
		}
	}
	return text.String()
}
