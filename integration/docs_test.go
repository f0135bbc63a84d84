package integration

import (
	"cmp"
	"errors"
	"go/scanner"
	"go/token"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/envofs/envofs/internal/testenv"
)

// shipped returns the text of the files whose paths in the checkout match a pattern.
func shipped(t *testing.T, pattern string) map[string]string {
	texts, wanted := map[string]string{}, regexp.MustCompile(pattern)
	must(t, filepath.WalkDir(testenv.Root(), func(path string, entry os.DirEntry, err error) error {
		name, _ := filepath.Rel(testenv.Root(), path)
		switch {
		case err == nil && entry.IsDir() && slices.Contains([]string{".git", ".tools", "dist", "testdata", "integration"}, entry.Name()):
			return filepath.SkipDir
		case err == nil && !entry.IsDir() && wanted.MatchString(name) && !strings.HasSuffix(name, "_test.go"):
			texts[name] = readFile(t, path)
		}
		return err
	}))
	return texts
}

var (
	fencedCode = regexp.MustCompile("(?s)```[a-z]*\n(.*?)```")
	codeSpan   = regexp.MustCompile("`([^`]+)`")
	flagName   = regexp.MustCompile(`(?:^|[\s\[(,])(--[a-z][a-z-]*)`)
	// A program, then all up to what ends its part of a shell command.
	invocation = regexp.MustCompile(`(?m)(?:^|\$ |[(|&;] ?|[A-Z_]+=\S* )\s*(envofs(?:-registry)?) ([a-z]+\b.*?)(?: -- | -c |[|;&#)]|$)`)
)

// codeIn returns what Markdown, or a message, shows as something to type.
func codeIn(text string) (code []string) {
	for _, block := range fencedCode.FindAllStringSubmatch(text, -1) {
		code = append(code, strings.ReplaceAll(block[1], "\\\n", " "))
	}
	for _, span := range codeSpan.FindAllStringSubmatch(fencedCode.ReplaceAllString(text, ""), -1) {
		code = append(code, strings.Join(strings.Fields(span[1]), " "))
	}
	return code
}

func stringsIn(source string) (texts []string) {
	var tokens scanner.Scanner
	tokens.Init(token.NewFileSet().AddFile("", -1, len(source)), []byte(source), nil, 0)
	for _, kind, literal := tokens.Scan(); kind != token.EOF; _, kind, literal = tokens.Scan() {
		if text, err := strconv.Unquote(literal); kind == token.STRING && err == nil {
			texts = append(texts, text)
		}
	}
	return texts
}

func flagsIn(text string) (flags []string) {
	for _, match := range flagName.FindAllStringSubmatch(text, -1) {
		flags = append(flags, match[1])
	}
	return flags
}

// listedCommands returns the commands that `envofs --help` lists, besides help.
func (u *user) listedCommands() (names []string) {
	u.t.Helper()
	for _, line := range regexp.MustCompile(`(?m)^  ([a-z]+)  +\w`).FindAllStringSubmatch(u.envofs("--help").ok().Stdout, -1) {
		if line[1] != "help" {
			names = append(names, line[1])
		}
	}
	if len(names) < 20 {
		u.t.Fatalf("found only %d commands", len(names))
	}
	return names
}

// examplesIn returns the examples of a command's help, which must have some.
func examplesIn(t *testing.T, help string) string {
	t.Helper()
	_, rest, found := strings.Cut(help, "\nExamples:\n")
	if !found {
		t.Errorf("there is no example in:\n%s", help)
	}
	examples, _, _ := strings.Cut(rest, "\nFlags:\n")
	examples, _, _ = strings.Cut(examples, "\nAvailable Commands:\n")
	return examples
}

func TestEveryCommandAndFlagThatIsNamedExists(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	declared := regexp.MustCompile(`(?m)^ +(?:-\w, )?(--[a-z-]+)`)
	flagsOf, allFlags, code := map[string][]string{}, []string{"--help"}, map[string][]string{}
	// help returns a command's flags, or nil if there is no such command.
	help := func(command string) []string {
		if _, known := flagsOf[command]; !known {
			flagsOf[command] = nil
			if result := u.sh(command + " --help"); result.Exit == 0 {
				flagsOf[command] = []string{"--help"}
				for _, match := range declared.FindAllStringSubmatch(result.Stdout+result.Stderr, -1) {
					flagsOf[command] = append(flagsOf[command], match[1])
				}
				allFlags = append(allFlags, flagsOf[command]...)
			}
		}
		return flagsOf[command]
	}
	for name, text := range shipped(t, `\.md$`) {
		code[name] = codeIn(text)
	}
	for name, text := range shipped(t, `\.go$`) {
		for _, message := range stringsIn(text) {
			code[name] = append(code[name], codeIn(message)...)
		}
	}
	for _, command := range u.listedCommands() {
		text := u.envofs(command, "--help").ok().Stdout
		code["help of "+command] = append(codeIn(strings.ReplaceAll(text, `"`, "`")), examplesIn(t, text))
	}
	view := u.mount(fixture(fleetV1))
	code["the view"] = codeIn(view.read(".envo/ENVIRONMENT.md") + view.read(".envo/doctor"))

	checked := 0
	for name, snippets := range code {
		for _, match := range invocation.FindAllStringSubmatch(strings.Join(snippets, "\n"), -1) {
			words := strings.Fields(match[2])
			command := match[1] + " " + words[0]
			if (words[0] == "token" || words[0] == "members") && len(words) > 1 && words[1] != "[command]" {
				command += " " + words[1]
			}
			if checked++; help(command) == nil {
				t.Errorf("%s: there is no `%s`", name, command)
			}
			for _, flag := range flagsIn(match[2]) {
				if !slices.Contains(help(command), flag) {
					t.Errorf("%s: `%s` has no %s", name, command, flag)
				}
			}
		}
	}
	// A flag on its own is one of ours, unless it is one of these.
	othersFlags := []string{"--no-daemon", "--standalone", "--env-file", "--device", "--cap-add", "--only", "--skills", "--workloads"}
	for name, snippets := range code {
		for _, snippet := range snippets {
			if flags := flagsIn(snippet); strings.HasPrefix(snippet, "--") && len(flags) > 0 && !slices.Contains(slices.Concat(allFlags, othersFlags), flags[0]) {
				t.Errorf("%s: no command has %s", name, flags[0])
			}
		}
	}
	if checked < 150 {
		t.Errorf("only %d commands were found, so the search is broken", checked)
	}
}

func TestEveryPathThatTheDocsNameExists(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.envofs("up", fixture(fleetV1))
	link := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	inView := regexp.MustCompile(`(?:^|[ /])(\.envo/[\w./-]*)`)
	examples := regexp.MustCompile(`^\.envo/(live|packs|skills/.)`)
	inCheckout := regexp.MustCompile(`^(?:scripts|docs|packaging|internal|integration|harness|cmd|testdata|bench)/[\w./-]*$`)
	target := regexp.MustCompile(`(?m)^(?:\$ )?make ([a-z]+)(?:$| [^-])`)
	makefile := readFile(t, testenv.Root()+"/Makefile")
	for name, text := range shipped(t, `^[^/]+\.md$|^docs/`) {
		want := func(exists bool, what string) {
			if !exists {
				t.Errorf("%s names %s, which does not exist", name, what)
			}
		}
		for _, match := range link.FindAllStringSubmatch(text, -1) {
			page := filepath.Join(testenv.Root(), filepath.Dir(name), cmp.Or(match[1], filepath.Base(name)))
			content, err := os.ReadFile(page)
			heading := regexp.MustCompile("(?mi)^#+ [`.]*" + strings.ReplaceAll(match[2], "-", `\W+`) + "\\W*$")
			want((err == nil || errors.Is(err, syscall.EISDIR)) && (match[2] == "" || heading.Match(content)), match[0])
		}
		for _, snippet := range codeIn(text) {
			for _, match := range inView.FindAllStringSubmatch(snippet, -1) {
				path := strings.TrimSuffix(match[1], "NAME")
				if _, err := os.Stat(u.path(path)); !examples.MatchString(path) {
					want(err == nil, path)
				}
			}
			if _, err := os.Stat(filepath.Join(testenv.Root(), snippet)); inCheckout.MatchString(snippet) {
				want(err == nil, snippet)
			}
			for _, match := range target.FindAllStringSubmatch(snippet, -1) {
				want(strings.Contains(makefile, "\n"+match[1]+":"), "make "+match[1])
			}
		}
	}
}
