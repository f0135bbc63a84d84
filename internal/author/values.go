package author

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/keys"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/pack"
	"github.com/envofs/envofs/pack/envfile"
)

// ReadEnvFile returns the variables of an env file, where "-" is stdin, and the
// names that it assigns more than once.
func ReadEnvFile(path string) (vars []pack.Var, repeated []string, err error) {
	name, input := "standard input", os.Stdin
	if path != "-" {
		if input, err = os.Open(path); err != nil {
			return nil, nil, errOpen(path, err)
		}
		defer input.Close()
		name = path
	}
	text, err := readAll(transform.NewReader(input, unicode.BOMOverride(transform.Nop)), name)
	if err != nil {
		return nil, nil, err
	}
	defer text.Close()
	file := envfile.Parse(text.Bytes())
	defer file.Close()
	if len(file.BadLines) > 0 {
		return nil, nil, message.WithHint(fmt.Errorf("%s has no assignment on %s", name, lineList(file.BadLines)),
			"write NAME=value, in UTF-8; put a value of several lines in quotes, and close each quote")
	} else if len(file.Entries) == 0 {
		// The command that should have filled the pipe has probably failed.
		return nil, nil, errors.New("nothing to pack: " + name + " has no variables")
	}
	for _, entry := range file.Entries {
		vars = append(vars, pack.Var{Name: entry.Name, Value: crypto.Seal(entry.Value)})
	}
	return vars, file.Repeated, nil
}

func errOpen(path string, err error) error {
	if strings.Contains(path, "=") { // as after --from-env "$(cat .env)"
		return message.WithHint(errors.New("--from-env takes a file's name, and was given what looks like its content"),
			"name the file, or pipe it to --from-env -")
	}
	return fmt.Errorf("cannot read the env file: %w", err)
}

func readAll(r io.Reader, name string) (*crypto.Secret, error) {
	text, err := crypto.ReadSecret(r, pack.MaxSecretsSize)
	if errors.Is(err, crypto.ErrTooLong) {
		return nil, fmt.Errorf("%s holds more than the limit of %d MiB", name, pack.MaxSecretsSize>>20)
	}
	return text, err
}

// lineList names lines by number only, since their text may be a secret.
func lineList(lines []int) string {
	if len(lines) == 1 {
		return "line " + message.Some(lines)
	}
	return "lines " + message.Some(lines)
}

// ReadValues finds a value for each name: in the environment, else in the pipe
// on stdin, else at a prompt. stdinTaken means that another flag reads stdin.
func ReadValues(names []string, stdinTaken bool) ([]pack.Var, error) {
	piped := !stdinTaken && !term.IsTerminal(int(os.Stdin.Fd()))
	var unset []string
	for _, name := range names {
		if os.Getenv(name) == "" {
			unset = append(unset, name)
		}
	}
	switch {
	case piped && len(unset) > 1:
		return nil, message.WithHint(fmt.Errorf("%s are not in the environment, and a pipe can give only one value", strings.Join(unset, ", ")),
			"export them, or pipe NAME=value lines to --from-env -")
	case piped && len(unset) == 0 && len(names) == 1 && stdinOffers():
		// Taking the old value from the environment would undo a rotation.
		return nil, message.WithHint(fmt.Errorf("both the environment and standard input have a value for %s", names[0]),
			"use `env -u %s envofs pack …` for the pipe, or `</dev/null` for the environment", names[0])
	}
	var vars []pack.Var
	for _, name := range names {
		value, err := readValue(name, piped)
		if err == nil && value.Len() == 0 {
			err = errors.New("it is not in the environment, and the input was empty")
		}
		if err != nil {
			return nil, message.WithHint(fmt.Errorf("no value for %s: %w", name, err),
				"export it, or pipe it to `--set %s`; an empty value takes the line `%[1]s=` in --from-env", name)
		}
		vars = append(vars, pack.Var{Name: name, Value: value})
	}
	return vars, nil
}

func readValue(name string, piped bool) (crypto.Sealed, error) {
	if value := os.Getenv(name); value != "" {
		return crypto.Seal([]byte(value)), nil
	}
	read := func() (*crypto.Secret, error) { return keys.Prompt("Value of " + name) }
	if piped {
		read = func() (*crypto.Secret, error) { return readAll(os.Stdin, "standard input") }
	}
	text, err := read()
	if err != nil {
		return crypto.Sealed{}, err
	}
	defer text.Close()
	value, ended := bytes.CutSuffix(text.Bytes(), []byte("\n"))
	if ended {
		value = bytes.TrimSuffix(value, []byte("\r"))
	}
	return crypto.Seal(value), nil
}

// stdinOffers reports whether a file or pipe on stdin has data. It cannot wait
// long, since some job runners leave an idle pipe open there.
func stdinOffers() bool {
	info, err := os.Stdin.Stat()
	if err != nil || info.Mode().IsRegular() {
		return err == nil && info.Size() > 0
	}
	const patience = 3 * time.Second // enough for a password manager's CLI
	if info.Mode().Type() != fs.ModeNamedPipe || !disk.Await(0, unix.POLLIN, patience) {
		return false
	}
	n, _ := os.Stdin.Read(make([]byte, 1))
	return n > 0
}

// ReadInput fills Vars from env files, and with a value for each name in Set.
// stdinTaken means that the key or one of the files is read from stdin.
func (c *Changes) ReadInput(envFiles []string, stdinTaken bool, say func(string, ...any)) error {
	for _, path := range envFiles {
		vars, repeated, err := ReadEnvFile(path)
		if err != nil {
			return err
		}
		if len(repeated) > 0 {
			say("the last value counts for these repeated names: %s", message.Some(repeated))
		}
		c.Vars = append(c.Vars, vars...)
	}
	vars, err := ReadValues(c.Set, stdinTaken)
	c.Vars = append(c.Vars, vars...)
	return err
}
