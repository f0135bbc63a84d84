package publish

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/registry"
	"github.com/envofs/envofs/internal/registry/server"
	"github.com/envofs/envofs/internal/registry/server/bucket"
	"github.com/envofs/envofs/internal/registry/server/tokens"
	"github.com/envofs/envofs/internal/testenv"
	"github.com/envofs/envofs/pack"
)

var (
	ref = pack.Ref{Project: "acme", Environment: "prod"}
	key = crypto.NewKey()
)

// build makes the version after parent, or a first one. An item is NAME=value,
// ~login or a skill.
func build(t *testing.T, parent *pack.Pack, items string) *pack.Pack {
	t.Helper()
	time.Sleep(2 * time.Millisecond) // versions are told apart by their time
	draft := pack.Draft{Manifest: pack.Manifest{Project: ref.Project, Environment: ref.Environment, PackVersion: 1}}
	if parent != nil {
		draft.Manifest = parent.Manifest.Next()
		draft.Manifest.Skills = nil
	}
	for item := range strings.FieldsSeq(items) {
		if name, value, ok := strings.Cut(item, "="); ok {
			draft.Vars = append(draft.Vars, pack.Var{Name: name, Value: crypto.Seal([]byte(value))})
		} else if provider, ok := strings.CutPrefix(item, "~"); ok {
			auth := pack.Auth{Provider: provider, Kind: pack.FileKind, TargetPath: "~/login"}
			draft.Credentials = append(draft.Credentials, pack.Credential{Auth: auth, Data: crypto.Seal([]byte("{}"))})
		} else {
			draft.Manifest.Skills = append(draft.Manifest.Skills, pack.Skill{Name: item, Kind: pack.Referenced})
		}
	}
	p, err := draft.Build(key)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestOnlyADescendantMayDropOrUndoAnything(t *testing.T) {
	v1 := build(t, nil, "A=1")
	v2 := build(t, v1, "A=2 B=1 lint ~codex")
	for name, test := range map[string]struct {
		next *pack.Pack
		want string
	}{
		"the same pack":                {v2, ""},
		"a child that drops all":       {build(t, v2, ""), ""},
		"a grandchild that drops all":  {build(t, build(t, v2, "A=3"), ""), ""},
		"a fresh start that keeps all": {build(t, nil, "A=3 B=3 C=3 lint ~codex"), ""},
		"a sibling that only adds":     {build(t, v1, "A=2 B=1 C=1 lint ~codex"), ""},
		"a fresh start":                {build(t, nil, "C=1"), "drop secrets (A, B), and drop skills (lint), and drop logins (codex)"},
		"a sibling without a rotation": {build(t, v1, "A=1 B=1 lint ~codex"), "would overwrite values (A)"},
		"the parent":                   {v1, "go back to an older pack"},
	} {
		err := mayReplace(test.next, v2, ref)
		if (err == nil) != (test.want == "") || !strings.Contains(fmt.Sprint(err), test.want) {
			t.Errorf("%s: got %v, want %q", name, err, test.want)
		}
	}
}

func TestAPushThatIsOvertakenComparesAgain(t *testing.T) {
	store, err := bucket.Init(t.Context(), testenv.Home(t))
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	secret, err := tokens.New(store).Create(t.Context(), &tokens.Token{Name: "test", Scope: tokens.Push, ExpiresAt: time.Now().Add(time.Hour)})
	if err != nil {
		t.Fatal(err)
	}
	api := server.New(store, server.Limits{MaxSize: 1 << 20, Rate: 1e6}, slog.New(slog.DiscardHandler)).Handler
	rival := &Push{Pack: build(t, nil, "THEIRS=1"), Key: key, Ref: ref}
	var client *registry.Client
	var overtaken atomic.Bool
	front := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut && overtaken.CompareAndSwap(false, true) {
			if _, err := rival.Send(r.Context(), client); err != nil {
				t.Error(err)
			}
		}
		api.ServeHTTP(w, r)
	}))
	if client, err = registry.New(registry.Settings{URL: "http://" + front.Listener.Addr().String(), Token: secret}); err != nil {
		t.Fatal(err)
	}
	front.Start()
	defer front.Close()

	_, err = (&Push{Pack: build(t, nil, "OURS=1"), Key: key, Ref: ref}).Send(t.Context(), client)
	if !strings.Contains(fmt.Sprint(err), "drop secrets (THEIRS)") {
		t.Errorf("got %v", err)
	}
}
