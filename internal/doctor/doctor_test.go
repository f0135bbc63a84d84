package doctor_test

import (
	"strings"
	"testing"
	"time"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/doctor"
	"github.com/envofs/envofs/internal/login"
	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/internal/view"
	"github.com/envofs/envofs/internal/workdir"
	"github.com/envofs/envofs/pack"
)

var now = time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)

func withLogin(l login.Login, attached bool, state workdir.State) func(*doctor.Facts) {
	return func(f *doctor.Facts) {
		l.Provider = "codex"
		f.Logins, f.Attached = []login.Login{l}, attached
		f.Places = []workdir.Place{{Link: workdir.Link{Target: view.LoginTarget("codex")}, State: state}}
	}
}

func TestFindings(t *testing.T) {
	const path = "~/.codex/auth.json"
	variable := func(v pack.Var) func(*doctor.Facts) {
		return func(f *doctor.Facts) { f.Pack.Env.Vars = []pack.Var{v} }
	}
	value := crypto.Seal([]byte("x"))
	for want, arrange := range map[string]func(*doctor.Facts){
		"FAIL  the required key A B is missing\n      fix: run `envofs pack acme/dev --set 'A B'`": func(f *doctor.Facts) {
			f.Pack.Manifest.RequiredKeys = []string{"A B"}
		},
		`FAIL  the required key \x1b[2J\n is missing`: func(f *doctor.Facts) { f.Pack.Manifest.RequiredKeys = []string{"\x1b[2J\n"} },
		"warn  the required key A is empty": func(f *doctor.Facts) {
			f.Pack.Manifest.RequiredKeys, f.Pack.Env.Vars = []string{"A"}, []pack.Var{{Name: "A"}}
		},
		"FAIL  the credential of codex is declared, but is not in the pack\n      fix: run `envofs pack acme/dev --auth codex`": func(f *doctor.Facts) {
			f.Pack.Manifest.Auth = []pack.Auth{{Provider: "codex", Kind: pack.FileKind}}
		},
		"warn  lines of the env file that are not NAME=value, and are ignored: 3, 9": func(f *doctor.Facts) { f.Pack.Env.BadLines = []int{3, 9} },
		"warn  assigned more than once, and the last value counts: A":                func(f *doctor.Facts) { f.Pack.Env.Repeated = []string{"A"} },
		"warn  the local store holds a newer pack, v4":                               func(f *doctor.Facts) { f.NewerInStore = 4 },

		"warn  left out of env.sh, since a shell cannot hold the name: a.b": variable(pack.Var{Name: "a.b", Value: value}),
		"warn  `docker --env-file` would misread: A":                        variable(pack.Var{Name: "A", DockerMisreads: true}),
		"warn  these change what programs load or run: LD_PRELOAD":          variable(pack.Var{Name: "LD_PRELOAD", Value: value}),

		`warn  the login of codex is skipped, because its path "auth.json" is relative`: withLogin(login.Login{TargetPath: "auth.json"}, false, 0),
		"FAIL  the login of codex is not in place":                                      withLogin(login.Login{TargetPath: path}, true, workdir.Free),
		"ok    the token of codex expires in 3 hours (2027-01-02T15:00:00Z)":            withLogin(login.Login{TargetPath: path, Expires: now.Add(3 * time.Hour)}, true, workdir.Linked),
		"FAIL  the token of codex expired 3 days ago":                                   withLogin(login.Login{TargetPath: path, Expires: now.AddDate(0, 0, -3)}, true, workdir.Linked),
	} {
		facts := doctor.Facts{
			Now: now, Pack: &pack.Pack{Manifest: pack.Manifest{Project: "acme", Environment: "dev", PackVersion: 1}},
			Source: source.InStore(pack.Ref{Project: "acme", Environment: "dev"}),
		}
		arrange(&facts)
		report := doctor.Mount(facts)
		if text := report.Format(doctor.Level.Label); !strings.Contains(text, "\n"+want) || report.OK == strings.HasPrefix(want, "FAIL") {
			t.Errorf("want %q in:\n%s", want, text)
		}
	}
}
