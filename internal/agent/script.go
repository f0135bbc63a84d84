package agent

import (
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/envofs/envofs/internal/message"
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

// A script is the text that a shell is given, with the agents that it starts.
type script struct {
	text  string
	calls []call
	// inner are the scripts that it has `eval` or another shell run.
	inner []innerScript
}

// An innerScript is the value of the words from start to end of the one around it.
type innerScript struct {
	script
	start, end int
	// exact is false if those words have expansions, and so cannot be written anew.
	exact bool
}

// parseScript finds the agents that a script names as commands. It finds none
// in a script that neither bash nor zsh could read.
func parseScript(text string, depth int) script {
	const deepest = 4
	s := script{text: text}
	file, err := syntax.NewParser().Parse(strings.NewReader(text), "")
	if err != nil {
		file, err = syntax.NewParser(syntax.Variant(syntax.LangZsh)).Parse(strings.NewReader(text), "")
	}
	if err != nil || depth > deepest {
		return s
	}
	for node := range syntax.Preorder(file) {
		if command, ok := node.(*syntax.CallExpr); ok && len(command.Args) > 0 {
			s.add(command.Args, depth)
		}
	}
	return s
}

// add looks at one command of the script.
func (s *script) add(args []*syntax.Word, depth int) {
	words := make([]string, len(args))
	for i, word := range args {
		words[i] = literal(word.Parts, false)
	}
	// The script may change PATH or the directory first, so names are not resolved.
	if c, found := findCall(words, func(string) string { return "" }); found {
		c.at = int(args[c.at-1].End().Offset())
		s.calls = append(s.calls, c)
		return
	}
	first := scriptAt(words)
	last := first
	if words[0] == "eval" && len(words) > 1 {
		first, last = 1, len(words)-1
	}
	if first > 0 {
		text := strings.Join(words[first:last+1], " ")
		start, end := int(args[first].Pos().Offset()), int(args[last].End().Offset())
		s.inner = append(s.inner, innerScript{parseScript(text, depth+1), start, end, !strings.Contains(text, expansion)})
	}
}

// allCalls returns the calls of s and of the scripts inside it.
func (s script) allCalls() []call {
	calls := slices.Clone(s.calls)
	for _, inner := range s.inner {
		calls = append(calls, inner.allCalls()...)
	}
	return calls
}

// withOptions returns the text, with the options that each agent needs.
func (s script) withOptions(launch Launch) string {
	type edit struct {
		start, end int
		text       string
	}
	var edits []edit
	for _, c := range s.calls {
		for _, option := range c.options(launch) {
			edits = append(edits, edit{c.at, c.at, " " + message.ForShell(option)})
		}
	}
	for _, inner := range s.inner {
		if text := inner.withOptions(launch); inner.exact && text != inner.text {
			edits = append(edits, edit{inner.start, inner.end, message.ForShell(text)})
		}
	}
	slices.SortStableFunc(edits, func(a, b edit) int { return a.start - b.start })
	text := s.text
	for _, e := range slices.Backward(edits) {
		text = text[:e.start] + e.text + text[e.end:]
	}
	return text
}

// expansion stands for a part of a word that only the shell can work out.
const expansion = "\uFFFD"

// literal returns a word without its quotes and backslashes.
func literal(parts []syntax.WordPart, inDoubleQuotes bool) string {
	var text strings.Builder
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			text.WriteString(unescape(part.Value, inDoubleQuotes))
		case *syntax.SglQuoted:
			if part.Dollar {
				text.WriteString(expansion)
			}
			text.WriteString(part.Value)
		case *syntax.DblQuoted:
			text.WriteString(literal(part.Parts, true))
		default:
			text.WriteString(expansion)
		}
	}
	return text.String()
}

func unescape(text string, inDoubleQuotes bool) string {
	var plain strings.Builder
	for i := 0; i < len(text); i++ {
		if text[i] == '\\' && i+1 < len(text) && (!inDoubleQuotes || strings.IndexByte("$`\"\\", text[i+1]) >= 0) {
			i++
		}
		plain.WriteByte(text[i])
	}
	return plain.String()
}
