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

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/keys"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/pack"
)

func readAll(r io.Reader, name string) (*crypto.Secret, error) {
	text, err := crypto.ReadSecret(r, pack.MaxSecretsSize)
	if errors.Is(err, crypto.ErrTooLong) {
		return nil, fmt.Errorf("%s holds more than the limit of %d MiB", name, pack.MaxSecretsSize>>20)
	}
	return text, err
}

// readValues finds a value for each name: in the environment, else in the pipe on
// stdin, else at a prompt. A person at a terminal is asked in any case, since their
// shell may hold another environment's value. stdinTaken means that another flag reads stdin.
func readValues(names []string, stdinTaken bool, say noter) ([]pack.Var, error) {
	atTerminal := term.IsTerminal(int(os.Stdin.Fd()))
	piped := !stdinTaken && !atTerminal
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
	var inherited []string
	for _, name := range names {
		var value crypto.Sealed
		var err error
		exported := os.Getenv(name)
		switch {
		case exported == "":
			value, err = readValue("Value of "+name, piped)
		case atTerminal:
			value, err = readValue("Value of "+name+" (or only Enter, for the one that this shell has exported)", false)
		}
		if err == nil && value.Len() == 0 && exported != "" {
			value, inherited = crypto.Seal([]byte(exported)), append(inherited, name)
		}
		if err == nil && value.Len() == 0 {
			err = errors.New("it is not in the environment, and the input was empty")
		}
		if err != nil {
			return nil, message.WithHint(fmt.Errorf("no value for %s: %w", name, err),
				"export it, or pipe it to `--set %s`; an empty value takes the line `%[1]s=` in --from-env", name)
		}
		vars = append(vars, pack.Var{Name: name, Value: value})
	}
	if len(inherited) > 0 {
		say("taking %s from this command's environment", message.Some(inherited))
	}
	return vars, nil
}

func readValue(label string, piped bool) (crypto.Sealed, error) {
	read := func() (*crypto.Secret, error) { return keys.Prompt(label) }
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
