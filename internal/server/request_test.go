package server

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"testing"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/source"
)

func FuzzRequestCarriesAnyPath(f *testing.F) {
	for _, path := range []string{"/work", "/caf\xe9", `"quoted"`, "`raw`", "\uFFFD\n"} {
		f.Add(path, true)
	}
	f.Add("", false)
	f.Fuzz(func(t *testing.T, path string, hasKey bool) {
		sent := Request{Dir: path, KeyFile: path, Source: source.Spec{Path: path}}
		var key *crypto.Key
		if hasKey {
			key = crypto.NewKey()
			defer key.Close()
			sent.KeyOrigin = key.Origin
		}
		var pipe bytes.Buffer
		must(t, sent.Send(&pipe, key))
		got, gotKey, err := Receive(&pipe)
		must(t, err)
		if !reflect.DeepEqual(got, sent) || hasKey != (gotKey != nil) || hasKey && !key.Equal(gotKey) {
			t.Errorf("sent %+v, got %+v", sent, got)
		}
		if hasKey {
			gotKey.Close()
		}
	})
}

func TestErrorCrossesAPipeWithItsKindWhateverItsWords(t *testing.T) {
	for sent, refused := range map[error]bool{
		message.WithHint(fmt.Errorf("in the middle, %w", mount.ErrRefused), "next step"): true,
		message.WithHint(errors.New(mount.ErrRefused.Error()+", it seems"), "next step"): false,
	} {
		var pipe bytes.Buffer
		var reply Reply
		must(t, Reply{}.Send(&pipe, sent), json.Unmarshal(pipe.Bytes(), &reply))
		if got := reply.Err(); got.Error() != sent.Error() || message.HintOf(got) != "next step" || errors.Is(got, mount.ErrRefused) != refused {
			t.Errorf("%v arrived as %#v", sent, reply.Failure)
		}
	}
}
