package author

import (
	"bytes"
	"errors"
	"path/filepath"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/message"
)

// Input names the files that a command reads. A path of "-" is stdin.
type Input struct {
	EnvFiles []string
	// Literal reads them as a pack's own env file is read, with no references.
	Literal     bool
	ContextFile string
	// StdinTaken means that the key or one of the files is read from stdin.
	StdinTaken bool
	// Command is the shell command that was given, without its env files.
	Command string
}

// ReadInput fills Vars from the env files and with a value for each name in Set,
// reads the context, and puts the skills of a folder in its place in Skill.
func (c *Changes) ReadInput(in Input, say func(string, ...any)) (err error) {
	c.findSkills(say)
	if in.ContextFile != "" {
		c.Context, err = readContext(in.ContextFile)
		if err != nil {
			return err
		}
	}
	c.Vars, err = in.readEnvFiles(say)
	if err != nil {
		return err
	}
	vars, err := readValues(c.Set, in.StdinTaken, say)
	c.Vars = append(c.Vars, vars...)
	return err
}

func readContext(path string) (crypto.Sealed, error) {
	text, err := readText(path)
	if err != nil {
		return crypto.Sealed{}, errCannotRead("--context", "context", path, err)
	}
	defer text.Close()
	if target, err := filepath.EvalSymlinks(path); err == nil && path != "-" {
		target, _ = disk.Absolute(target) // the file has just been read
		if err := refuseSecretFiles()(target); err != nil {
			return crypto.Sealed{}, errCannotRead("--context", "context", path, err)
		}
	}
	if len(bytes.TrimSpace(text.Bytes())) == 0 {
		return crypto.Sealed{}, message.WithHint(errors.New("--context: "+inputName(path)+" has no text"), "`--drop-context` takes the context out")
	}
	return crypto.Seal(text.Bytes()), nil
}
