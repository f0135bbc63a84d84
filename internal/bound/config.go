package bound

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"slices"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/broker"
	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/internal/secret"
	"github.com/envofs/envofs/pack"
)

// A config is what a keeper sends its broker, at the start and after each refresh.
// It goes as its length and a listing. That has a Route item with the exported
// fields in JSON, and then the value of each binding, which thus stays off the keeper's heap.
type config struct {
	Bindings    []broker.Binding
	Authorities []broker.Authority
	Listeners   int
	// settings are the pack's own proxy and certificate variables.
	settings proc.Environment
}

// A report is a line of JSON that a broker sends back.
type report struct {
	Applied bool         `json:",omitempty"`
	Uses    []broker.Use `json:",omitempty"`
}

// config returns the listing of the present config. The caller holds the lock.
func (k *Keeper) config() (sealed crypto.Sealed) {
	c := config{Authorities: k.authorities, Listeners: len(k.listeners())}
	// No request could hold a value that no process can.
	bindings := slices.DeleteFunc(k.history.with(k.handout.Bindings), func(b secret.Binding) bool { return b.Undeliverable })
	for _, b := range bindings {
		c.Bindings = append(c.Bindings, broker.Binding{Name: b.Name, StandIn: b.StandIn, Hosts: b.Hosts})
	}
	header, _ := json.Marshal(c) // text and numbers cannot fail
	crypto.Discreetly(func() {
		var text, value crypto.Secret
		defer text.Close()
		defer value.Close()
		add := func(kind secret.Kind, v pack.Var) {
			secret.Item{Kind: kind, Name: v.Name, Value: v.Value.AppendTo(&value)}.AppendTo(&text)
			value.Truncate(0)
		}
		secret.Item{Kind: secret.Route, Value: header}.AppendTo(&text)
		for _, b := range bindings {
			add(secret.Secret, b.Var)
		}
		for _, v := range k.handout.Env.Vars {
			if isSetting(v.Name) {
				add(secret.Plain, v)
			}
		}
		sealed = crypto.Seal(text.Bytes())
	})
	return sealed
}

func writeConfig(w io.Writer, listing crypto.Sealed) error {
	if err := binary.Write(w, binary.LittleEndian, uint32(listing.Len())); err != nil {
		return err
	}
	plain := listing.Open()
	defer plain.Close()
	_, err := w.Write(plain.Bytes())
	return err
}

var errNotByEnvofs = errors.New("only envofs itself has use for this command")

func readConfig(r io.Reader) (c config, err error) {
	var size uint32
	if err := binary.Read(r, binary.LittleEndian, &size); err != nil {
		return c, err
	}
	if size > secret.MaxSize {
		return c, errNotByEnvofs
	}
	listing := crypto.NewSecret(int(size))
	defer listing.Close()
	if _, err := io.ReadFull(r, listing.Bytes()); err != nil {
		return c, err
	}
	items, err := secret.Decode(listing.Bytes())
	if err != nil {
		return c, err
	}
	var values []string
	for _, item := range items {
		switch item.Kind {
		case secret.Route:
			if err := json.Unmarshal(item.Value, &c); err != nil {
				return c, err
			}
		case secret.Secret:
			values = append(values, string(item.Value))
		case secret.Plain:
			c.settings = append(c.settings, item.Name+"="+string(item.Value))
		}
	}
	if len(values) != len(c.Bindings) {
		return c, errNotByEnvofs
	}
	for i, value := range values {
		c.Bindings[i].Value = value
	}
	return c, nil
}
