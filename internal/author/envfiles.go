package author

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/pack"
	"github.com/envofs/envofs/pack/envfile"
)

// An envFile is a person's env file that has been read.
type envFile struct {
	path string // "-" for stdin
	name string // for messages
	envfile.Reading
}

// readEnvFiles returns the variables of all the files, in order.
func (in Input) readEnvFiles(say noter) ([]pack.Var, error) {
	read := envfile.Read
	if in.Literal {
		read = envfile.ReadLiterally
	}
	var files []envFile
	var vars []pack.Var
	for _, path := range in.EnvFiles {
		file, err := readEnvFile(path, inputName(path), read)
		if err != nil {
			return nil, err
		}
		file.dropKeepersOwn(say)
		files, vars = append(files, file), append(vars, file.vars()...)
	}
	for _, file := range files {
		if err := file.refusal(vars, in.command(file.path)); err != nil {
			return nil, err
		}
	}
	for _, file := range files {
		file.noteRepeated(say)
		file.noteDisputed(say)
	}
	return vars, nil
}

// command returns the command that was given, with stdin in place of one env file.
func (in Input) command(piped string) string {
	command := in.Command
	for _, path := range in.EnvFiles {
		if path == piped {
			path = "-"
		}
		command += " --from-env " + message.ForShell(path)
	}
	return command
}

func readEnvFile(path, name string, read func([]byte) envfile.Reading) (envFile, error) {
	text, err := readText(path)
	if errors.Is(err, os.ErrNotExist) && strings.Contains(path, "=") { // as after --from-env "$(cat .env)"
		err = errContentForName
	}
	if err != nil {
		return envFile{}, errCannotRead("--from-env", "env file", path, err)
	}
	defer text.Close()
	file := envFile{path, name, read(text.Bytes())}
	if len(file.BadLines) > 0 {
		return file, message.WithHint(fmt.Errorf("%s has no assignment on %s", name, lineList(file.BadLines)),
			"write NAME=value, in UTF-8; put a value of several lines in quotes, and close each quote")
	}
	if len(file.Settings) == 0 { // the command that should have filled a pipe has probably failed
		return file, errors.New("nothing to pack: " + name + " has no variables")
	}
	return file, nil
}

func (f envFile) vars() (vars []pack.Var) {
	for _, s := range f.Settings {
		vars = append(vars, pack.Var{Name: s.Name, Value: s.Value, Template: s.Template})
	}
	return vars
}

func (f *envFile) dropKeepersOwn(say noter) {
	f.Settings = slices.DeleteFunc(f.Settings, func(s envfile.Setting) bool {
		if s.KeepersOwn {
			say("%s is left out, since only dotenvx has a use for it", s.Name)
		}
		return s.KeepersOwn
	})
}

func (f envFile) noteRepeated(say noter) {
	if len(f.Repeated) > 0 {
		say("the last value counts for these repeated names: %s", message.Some(f.Repeated))
	}
}

func (f envFile) noteDisputed(say noter) {
	var names []string
	for _, s := range f.Settings {
		if s.Disputed {
			names = append(names, s.Name)
		}
	}
	if len(names) > 0 {
		say(`loaders disagree on a "#", a backslash or a quote in %s; check each with `+"`envofs get NAME`. `--literal` decodes JSON's escapes", strings.Join(names, ", "))
	}
}

// refusal lists the lines that hold no value, so that one more try is enough. given
// are the variables of all files, and command packs them with this file on stdin.
func (f envFile) refusal(given []pack.Var, command string) error {
	hasNoValue := func(s envfile.Setting) bool { return s.Keeper != "" || s.UnknownReference }
	if !slices.ContainsFunc(f.Settings, hasNoValue) {
		return nil
	}
	const mostListed = 20
	var problems, hints []string
	add := func(s envfile.Setting, problem, hint string) {
		problems = append(problems, fmt.Sprintf("line %d: %s %s", s.Line, s.Name, problem))
		if !slices.Contains(hints, hint) {
			hints = append(hints, hint)
		}
	}
	unresolved := unresolvedAmong(given)
	for _, s := range f.Settings {
		switch missing := unresolved[s.Name].Missing; {
		case s.Keeper != "":
			add(s, fmt.Sprintf("is only a placeholder for a value that %s has", s.Keeper), f.unlockHint(s.Keeper, command))
		case s.UnknownReference:
			add(s, "has a ${…} of an unknown form", `write ${NAME}, ${NAME:-default} or ${NAME:+text}, and \$ for a "$" that is only text`)
		case len(missing) > 0:
			add(s, fmt.Sprintf("refers to %s, which no file sets", message.Some(missing)), "set what is referred to, unless the pack has it")
		}
	}
	if len(problems) > mostListed {
		problems = append(problems[:mostListed], fmt.Sprintf("and %d more", len(problems)-mostListed))
	}
	return message.WithHint(fmt.Errorf("cannot pack %s: %s", f.name, strings.Join(problems, "; ")), "%s", strings.Join(hints, "; "))
}

func unresolvedAmong(vars []pack.Var) map[string]pack.Unresolved {
	_, err := pack.Env{}.With(vars...)
	failures, _ := errors.AsType[pack.UnresolvedError](err)
	byName := map[string]pack.Unresolved{}
	for _, u := range failures {
		byName[u.Name] = u
	}
	return byName
}

// unlockHint gives the command that pipes a keeper's values in. Without a command
// the text is an editor's, and there is no file to give the keeper.
func (f envFile) unlockHint(keeper envfile.Keeper, command string) string {
	if command == "" {
		return fmt.Sprintf("write the value itself or, if this is it, end the line with `%s`", envfile.LiteralComment)
	}
	path := message.ForShell(f.path)
	if f.path == "-" {
		path = "FILE"
	}
	unlock := map[envfile.Keeper]string{
		envfile.Dotenvx:     "dotenvx decrypt --stdout -f ",
		envfile.Sops:        "sops --decrypt --input-type dotenv --output-type dotenv ",
		envfile.OnePassword: "op inject -i ",
	}[keeper]
	return fmt.Sprintf("for %s, run `%s%s | %s`", keeper, unlock, path, command)
}

// lineList names lines by number only, since their text may be a secret.
func lineList(lines []int) string {
	if len(lines) == 1 {
		return "line " + message.Some(lines)
	}
	return "lines " + message.Some(lines)
}

// readText returns the text of a file, or of stdin if path is "-", as UTF-8.
func readText(path string) (*crypto.Secret, error) {
	var input io.Reader = os.Stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		input = file
	}
	return readAll(transform.NewReader(input, unicode.BOMOverride(transform.Nop)), inputName(path))
}

func inputName(path string) string {
	if path == "-" {
		return "standard input"
	}
	return path
}

var errContentForName = errors.New("takes a file's name, and was given what looks like its content")

// errCannotRead does not repeat a path that is a file's content.
func errCannotRead(flag, what, path string, err error) error {
	if errors.Is(err, errContentForName) || strings.Contains(path, "\n") {
		return message.WithHint(fmt.Errorf("%s %w", flag, errContentForName), "name the file, or pipe it to %s -", flag)
	}
	return fmt.Errorf("cannot read the %s: %w", what, err)
}
