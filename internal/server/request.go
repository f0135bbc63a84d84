package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/doctor"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/internal/view"
	"github.com/envofs/envofs/internal/workdir"
)

// A Request is what a command asks of a server: of a new one through a pipe, or
// of a workdir's live one through its socket. The key goes the same way, so that
// it shows in neither argv nor the environment.
type Request struct {
	Source source.Spec
	// Dir is the mountpoint or, with Attach, the workdir. It has no symlinks.
	Dir    string
	Attach bool
	// Visit is set for `envofs run`, which uses the workdir until it hangs up.
	Visit bool
	// Switch lets Source replace that of a live workdir.
	Switch bool
	// FromProject is set if a project file gave the Source.
	FromProject bool

	// Harnesses and Secrets have defaults that depend on the pack.
	Harnesses []string
	Secrets   view.Mode
	// Exempt are the agents that the guard does not count.
	Exempt    []proc.ID
	AllowUIDs []uint32
	Watch     time.Duration

	// Foreground is set when the command has become the server. It then prints
	// its own result, as JSON if asked.
	Foreground, JSON bool

	// KeyFile is the absolute path that --key-file gave, if any.
	KeyFile string
	// KeyRequired tells a live server to fail if the key that comes with the
	// request does not open the pack. Otherwise it goes on with the one it has.
	KeyRequired bool
	KeyOrigin   string
	// FormerKeys are those that the key has replaced, sealed under it.
	FormerKeys []byte
}

// The first byte of a request says whether a key follows.
const (
	withKey    = 'k'
	withoutKey = '-'
)

func (r Request) withPaths(convert func(string) string) Request {
	r.Dir, r.Source.Path, r.KeyFile = convert(r.Dir), convert(r.Source.Path), convert(r.KeyFile)
	return r
}

// Send writes the request and the key, which may be nil.
func (r Request) Send(w io.Writer, key *crypto.Key) error {
	var text crypto.Secret
	defer text.Close()
	if key == nil {
		text.WriteByte(withoutKey)
	} else {
		digits := key.Hex()
		defer digits.Close()
		text.WriteByte(withKey)
		text.Write(digits.Bytes())
		r.KeyOrigin, r.FormerKeys = key.Origin, key.SealFormer()
	}
	if err := json.NewEncoder(&text).Encode(r.withPaths(message.ToUTF8)); err != nil {
		return err
	}
	_, err := w.Write(text.Bytes())
	return err
}

// Receive reads what Send wrote.
func Receive(r io.Reader) (request Request, key *crypto.Key, err error) {
	const keyDigits = 64
	var digits crypto.Secret
	defer digits.Close()
	var kind [1]byte
	_, err = io.ReadFull(r, kind[:])
	if kind[0] == withKey {
		_, err = io.ReadFull(r, digits.Extend(keyDigits))
	}
	if err == nil {
		err = json.NewDecoder(r).Decode(&request)
	}
	if err == nil && kind[0] == withKey {
		crypto.Discreetly(func() { key, err = crypto.ParseKey(digits.Bytes(), request.KeyOrigin) })
	}
	if err == nil && key != nil {
		err = key.OpenFormer(request.FormerKeys)
	}
	if err != nil {
		return request, nil, fmt.Errorf("the server got no request: %w", err)
	}
	return request.withPaths(message.FromUTF8), key, nil
}

// Ready describes a mount that has begun to serve.
type Ready struct {
	mount.Status
	Doctor doctor.Report `json:"doctor"`
	// Warnings are about the command, where the doctor is about the mount.
	Warnings []string `json:"warnings,omitempty"`
}

// A Reply is a server's answer to a request, or to the end of a visit.
type Reply struct {
	Ready Ready
	// Exiting is set if the visit that ended was the workdir's last use.
	Exiting bool     `json:",omitempty"`
	Failure *Failure `json:",omitempty"`
}

// Send writes the reply, with err as its Failure.
func (r Reply) Send(w io.Writer, err error) error {
	if err != nil {
		r.Failure = &Failure{Message: err.Error(), Hint: message.HintOf(err)}
		for kind, known := range failureKinds {
			if errors.Is(err, known) {
				r.Failure.Kind = kind
			}
		}
	}
	return json.NewEncoder(w).Encode(r)
}

// Err returns the error that the reply was sent with.
func (r Reply) Err() error {
	if r.Failure == nil {
		return nil
	}
	return message.WithHint(r.Failure, "%s", r.Failure.Hint)
}

// A Failure is an error on its way to another process.
type Failure struct {
	Kind, Message, Hint string
}

// failureKinds are the errors that commands act on.
var failureKinds = map[string]error{"attached": workdir.ErrAttached, "detached": workdir.ErrDetached, "refused": mount.ErrRefused}

func (f *Failure) Error() string { return f.Message }

// Unwrap lets errors.Is recognise the kind.
func (f *Failure) Unwrap() error { return failureKinds[f.Kind] }
