package author

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/registry"
	"github.com/envofs/envofs/internal/registry/server"
	"github.com/envofs/envofs/internal/registry/server/bucket"
	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/internal/testenv"
	"github.com/envofs/envofs/pack"
)

var ref = pack.Ref{Project: "acme", Environment: "prod"}

func must(t testing.TB, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

// A team shares a key and a real registry. Its machines take turns in this process.
type team struct {
	t        *testing.T
	root     string
	key      *crypto.Key
	settings registry.Settings
	api      atomic.Pointer[http.Handler]
	// beforePut, if set, runs once, when the next upload arrives.
	beforePut atomic.Pointer[func()]
}

func newTeam(t *testing.T) *team {
	m := &team{t: t, root: testenv.Home(t), key: crypto.NewKey()}
	store := m.startRegistry()
	secret, err := server.NewTokens(store).Create(t.Context(), &server.Token{Name: "test", Scope: server.Push, ExpiresAt: time.Now().Add(time.Hour)})
	must(t, err)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut {
			if interfere := m.beforePut.Swap(nil); interfere != nil {
				(*interfere)()
			}
		}
		(*m.api.Load()).ServeHTTP(w, r)
	}))
	t.Cleanup(front.Close)
	m.settings = registry.Settings{URL: front.URL, Token: secret}
	return m
}

func (m *team) registryDir() string { return filepath.Join(m.root, "registry") }

// startRegistry puts a new server, which remembers nothing, behind the registry's URL.
func (m *team) startRegistry() *bucket.Bucket {
	store, err := bucket.Init(m.t.Context(), m.registryDir())
	must(m.t, err)
	m.t.Cleanup(store.Close)
	m.api.Store(&server.New(store, server.Limits{MaxSize: 1 << 20, Rate: 1e6}, slog.New(slog.DiscardHandler)).Handler)
	return store
}

func (m *team) remote() source.Spec { return source.InRegistry(ref, m.settings) }

// at makes what follows happen on the machine with this name.
func (m *team) at(machine string) { must(m.t, os.Setenv("HOME", filepath.Join(m.root, machine))) }

func (m *team) job(changes Changes) *Job {
	return &Job{Ref: ref, Key: m.key, Store: source.LocalStore(), Registry: new(m.remote()), Changes: changes}
}

func (m *team) push() *Push {
	return &Push{Source: source.InStore(ref), Key: m.key, Registry: m.settings}
}

func setting(name, value string) Changes {
	return Changes{Vars: []pack.Var{{Name: name, Value: crypto.Seal([]byte(value))}}}
}

func TestAPushThatIsOvertakenMergesAgain(t *testing.T) {
	m := newTeam(t)
	_, err := m.job(setting("SHARED", "1")).Run(t.Context())
	must(t, err)
	_, err = m.push().Run(t.Context())
	must(t, err)
	rival := m.push()
	for _, machine := range []string{"THEIRS", "OURS"} {
		m.at(machine)
		_, err := m.job(setting(machine, "1")).Run(t.Context())
		must(t, err)
		if machine == "THEIRS" {
			rival.Source, err = source.Resolve(source.LocalStore().Dir(ref), source.Options{})
			must(t, err)
		}
	}
	m.beforePut.Store(new(func() {
		if _, err := rival.Run(t.Context()); err != nil {
			t.Error(err)
		}
	}))
	receipt, err := m.push().Run(t.Context())
	must(t, err)
	offer, err := source.Open(t.Context(), m.remote(), m.key, nil)
	must(t, err)
	if missing := offer.Pack.Env.Missing([]string{"SHARED", "THEIRS", "OURS"}); len(missing) > 0 || receipt.Outcome != Merged {
		t.Errorf("the outcome is %s, and the registry lacks %v", receipt.Outcome, missing)
	}
}
