package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/doctor"
	"github.com/envofs/envofs/internal/guard"
	"github.com/envofs/envofs/internal/hint"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/internal/workdir"
)

// Command is the hidden subcommand that runs a server.
const Command = "_serve"

// A Request is what a server is asked to mount. It travels through a pipe with
// the key, so that neither shows in argv or the environment.
type Request struct {
	Source source.Spec
	// Dir is the mountpoint or, with Attach, the workdir. It has no symlinks.
	Dir    string
	Attach bool
	// Run is the `envofs run` that attaches, if it is not `envofs up`.
	Run proc.ID

	// Harnesses and Secrets have defaults that depend on the pack.
	Harnesses []string
	Secrets   guard.Mode
	// Exempt are the agents that the guard does not count.
	Exempt    []proc.ID
	AllowUIDs []uint32
	Watch     time.Duration

	// Foreground is set when the command has become the server. It then prints
	// its own result, as JSON if asked.
	Foreground, JSON bool
	KeyOrigin        string
}

// Send writes the request and the key.
func (r Request) Send(w io.Writer, key *crypto.Key) error {
	text := key.Hex()
	defer text.Close()
	r.KeyOrigin = key.Origin
	if err := json.NewEncoder(text).Encode(r); err != nil {
		return err
	}
	_, err := w.Write(text.Bytes())
	return err
}

// Receive reads what Send wrote.
func Receive(r io.Reader) (request Request, key *crypto.Key, err error) {
	const keyDigits = 64
	text := crypto.NewSecret(keyDigits)
	defer text.Close()
	if _, err = io.ReadFull(r, text.Bytes()); err == nil {
		err = json.NewDecoder(r).Decode(&request)
	}
	if err == nil {
		crypto.Discreetly(func() { key, err = crypto.ParseKey(text.Bytes(), request.KeyOrigin) })
	}
	if err != nil {
		return request, nil, fmt.Errorf("the server got no request: %w", err)
	}
	return request, key, nil
}

// Ready describes a mount that has begun to serve.
type Ready struct {
	mount.Status
	Doctor doctor.Report `json:"doctor"`
	// Warnings are about the command, where the doctor is about the mount.
	Warnings []string `json:"warnings,omitempty"`
}

// A reply is the one message from a background server to its command.
type reply struct {
	Ready       Ready
	Error, Hint string
}

// Commands act on these errors. Each starts the message of any error that wraps it.
var knownErrors = []error{workdir.ErrAttached, mount.ErrRefused}

// Reply tells the command how its request went.
func Reply(w io.Writer, ready Ready, err error) error {
	message := reply{Ready: ready}
	if err != nil {
		message.Error, message.Hint = err.Error(), hint.Of(err)
	}
	return json.NewEncoder(w).Encode(message)
}

// AwaitReply reads what Reply wrote. It returns io.EOF if the server died first.
func AwaitReply(r io.Reader) (Ready, error) {
	var message reply
	if json.NewDecoder(r).Decode(&message) != nil {
		return Ready{}, io.EOF
	} else if message.Error == "" {
		return message.Ready, nil
	}
	err := errors.New(message.Error)
	for _, known := range knownErrors {
		if rest, ok := strings.CutPrefix(message.Error, known.Error()); ok {
			err = fmt.Errorf("%w%s", known, rest)
		}
	}
	return Ready{}, hint.With(err, "%s", message.Hint)
}
