package view

import (
	"os"
	"strings"
	"testing"

	"github.com/envofs/envofs/fs"
	"github.com/envofs/envofs/internal/proc"
)

func TestGuardAdmitsByModeReaderAndFile(t *testing.T) {
	asker := proc.Process{ID: proc.ID{PID: 7}, Name: "claude"}
	other := proc.Process{ID: proc.ID{PID: 8}, Name: "codex"}
	below := func(program string, agents ...proc.Process) reader {
		return reader{program: program, agents: func() []proc.Process { return agents }}
	}
	outside := below("")
	outside.outside = true
	classes := map[byte]FileClass{'v': Values, 'h': Handover, 's': Script, 'c': Credential}

	// Each string has the letters of the classes that the reader may open.
	for name, c := range map[string]struct {
		reader          reader
		guarded, closed string
	}{
		"the user's cat":                {below("cat"), "vhsc", "c"},
		"the user's shell":              {below("bash"), "vhsc", "sc"},
		"the user's zip":                {below("zip"), "c", "c"},
		"an agent's cat":                {below("cat", other), "c", "c"},
		"an agent's shell":              {below("bash", other), "c", "c"},
		"an agent's envofs":             {below("envofs", other), "vhsc", "vhsc"},
		"the agent that mounted":        {below("cat", asker), "vhsc", "c"},
		"an agent below that one":       {below("cat", other, asker), "c", "c"},
		"one that /proc hides":          {below(""), "hc", "hc"},
		"one in an outer pid namespace": {outside, "vhsc", "hc"},
	} {
		for mode, admitted := range map[Mode]string{Guarded: c.guarded, Closed: c.closed, Open: "vhsc"} {
			for letter, class := range classes {
				refusal := NewGuard(mode, []proc.ID{asker.ID}).refusal(c.reader, class)
				if want := strings.IndexByte(admitted, letter) >= 0; (refusal == "") != want {
					t.Errorf("%s, %s, class %c: refusal %q", name, mode, letter, refusal)
				}
			}
		}
	}
}

func TestAuditKeepsTheLatestOpensAndTheLastRefusal(t *testing.T) {
	g := NewGuard(Closed, nil)
	self := fs.Caller{Thread: os.Getpid()}
	if g.Admit(self, "refused\nfile", Values) {
		t.Fatal("a closed file was opened")
	}
	for range auditLength {
		g.Admit(self, "login", Credential)
	}
	if audit := string(g.Audit()); strings.Count(audit, "login\tallowed\n") != auditLength || strings.Contains(audit, "refused") {
		t.Errorf("the audit is\n%s", audit)
	}
	if last, ok := g.LastRefused(); !ok || last.File != "refused\nfile" || last.PID != os.Getpid() {
		t.Errorf("the last refusal is %+v", last)
	}
}
