package integration

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/envofs/envofs/internal/bound"
	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/internal/testenv"
)

const (
	// callBound prints "accepted" if the host got boundValue.
	callBound = `curl -sS -H "X-Key: $BOUND_KEY" https://` + boundHost + "/check"
	accepted  = "accepted\n"

	nextBoundValue = "sk_test_Hd4sP9wQ2eL6yU8iO1aG5zXc"
)

var boundStandIn = regexp.MustCompile(`sk_live_envofsStandIn[0-9a-f]{23}`)

// newBinder is a user who has packed boundRef.
func newBinder(t *testing.T) (*user, *madeUpHosts) {
	t.Helper()
	testenv.Program(t, "curl")
	hosts := newMadeUpHosts(t)
	return newUser(t).withBoundKey(hosts), hosts
}

func (u *user) setBoundKey(value string, flags ...string) {
	u.t.Helper()
	u.with("BOUND_KEY=" + value).envofs(append([]string{"pack", boundRef, "--set", "BOUND_KEY"}, flags...)...).ok()
}

// brokers returns the broker processes of the user's directories.
func (u *user) brokers() []proc.Process {
	return slices.DeleteFunc(backgroundBelow(u.Root), func(p proc.Process) bool { return p.Name != bound.BrokerCommand })
}

func (u *user) killBroker() {
	u.t.Helper()
	brokers := u.brokers()
	if len(brokers) != 1 {
		u.t.Fatalf("want one broker, not %d", len(brokers))
	}
	must(u.t, syscall.Kill(brokers[0].PID, syscall.SIGKILL))
	eventually(u.t, "the broker has been collected", func() bool { return syscall.Kill(brokers[0].PID, 0) != nil })
}

// A lastingShell is a command that keeps the environment that it started with.
type lastingShell struct {
	t   testing.TB
	pid int // of the program that was started
	in  io.WriteCloser
	out *bufio.Reader
}

// startShell starts sh behind a program with some arguments.
func (u *user) startShell(program string, args ...string) *lastingShell {
	u.t.Helper()
	cmd := u.command(program, append(args, "sh")...)
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	must(u.t, inErr, outErr, cmd.Start())
	u.t.Cleanup(func() {
		in.Close()
		_ = cmd.Wait() // the shell's last status
	})
	s := &lastingShell{u.t, cmd.Process.Pid, in, bufio.NewReader(out)}
	s.sh("true").ok()
	return s
}

func (s *lastingShell) sh(script string) result {
	s.t.Helper()
	r, err := converse(s.t, s.in, s.out, script)
	must(s.t, err)
	return r
}

func TestEveryWayOutHasTheStandInAndNotTheValue(t *testing.T) {
	t.Parallel()
	u, _ := newBinder(t)
	basic := base64.StdEncoding.EncodeToString([]byte("me:" + boundValue))
	u.write(u.Root+"/auth.json", `{"OPENAI_API_KEY":"`+boundValue+`"}`)
	u.piping(fmt.Sprintf("BUILT=https://me:${BOUND_KEY}@%s/check\nPASTED='Bearer %s'\nENCODED=%s\nOTHER=%s\n", boundHost, boundValue, basic, devValue)).
		envofs("pack", boundRef, "--from-env", "-", "--auth", "codex="+u.Root+"/auth.json").ok()
	random := strings.TrimPrefix(boundValue, "sk_live_")
	standIn := u.envofs("run", boundRef, "--", "printenv", "BOUND_KEY").ok().Stdout
	if boundStandIn.FindString(standIn)+"\n" != standIn {
		t.Fatalf("the stand-in is %q", standIn)
	}
	standIn = strings.TrimSpace(standIn)
	view := u.mount(boundRef, "--secrets", "open")

	for _, way := range [][]string{
		{"envofs", "run", boundRef},
		{"envofs", "run"},
		{"envofs", "run", "--agent", "--give", "BOUND_KEY,BUILT,PASTED,ENCODED,OTHER"},
		{view.path(".envo/enter")},
	} {
		run := func(args ...string) result {
			return view.with("BOUND_KEY="+boundValue).run(way[0], slices.Concat(way[1:], args)...).ok()
		}
		run("--env", "REFERENCE=<{{secret:BOUND_KEY}}>", "--no-mask", "--", "env").hides(random, basic[8:40]).
			says("BOUND_KEY="+standIn+"\n", "me:"+standIn+"@", "PASTED=Bearer "+standIn+"\n", "REFERENCE=<"+standIn+">", "OTHER="+devValue)
		run("-c", `curl -sS "$BUILT"; curl -sS -H "Authorization: $PASTED" https://`+boundHost+"/check").prints(accepted + accepted)
		run("--mask", "-c", `echo "$BOUND_KEY $OTHER $BUILT"`).prints(standIn + " <envofs:OTHER> <envofs:BUILT>\n")
	}
	// The user may have exported the value, under any name.
	exporter := view.with("BOUND_KEY="+boundValue, "PASTED=Bearer "+boundValue, "COPY="+boundValue)
	exporter.envofs("run", "--only", "OTHER", "--", "env").ok().hides(random, "BOUND_KEY=").says("COPY=" + standIn)
	exporter.envofs("run", "--agent", "--", "env").ok().hides(random, "BOUND_KEY=", "\nCOPY=")
	exporter.envofs("run", "--agent", "--", "sh", "-c", `bash -c 'echo $COPY'`).ok().prints(standIn + "\n")
	view.sh(`cat .env.d/*; find . .envo/secrets .envo/broker/*/ -type f -exec cat {} +; cat .envo/secrets/auth/codex`).
		hides(random, basic[8:40]).says(`{"OPENAI_API_KEY":"` + standIn + `"}`)
	view.run("cat", ".envo/secrets/keys/BOUND_KEY").ok().prints(standIn)

	// Where envofs has opened the pack, it still knows the value when it sees it.
	u.write("leak", boundValue+"\n"+standIn+"\n")
	u.envofs("run", boundRef, "--mask", "--", "cat", "leak").ok().prints("<envofs:BOUND_KEY>\n" + standIn + "\n")
	u.envofs("scan", boundRef, "leak").exits(3).says("leak:1: BOUND_KEY").hides("leak:2")
}

func TestBoundProviderKeyReachesAnAgentAsItsStandIn(t *testing.T) {
	t.Parallel()
	u, hosts := newBinder(t)
	u.with("OPENAI_API_KEY="+boundModelKey).envofs("pack", boundRef, "--auth", "openai", "--bind", "OPENAI_API_KEY="+modelHost).ok()
	u.envofs("run", boundRef, "--agent", "--secrets", "open", "-c",
		`curl -sS -H "X-Key: $OPENAI_API_KEY" https://`+modelHost+`/echo; env; cat .env.d/* .envo/secrets/env* .envo/secrets/keys/*`).ok().
		says("X-Key: sk-proj-envofsStandIn").hides(boundModelKey)
	if !strings.Contains(hosts.seenBy(modelHost), boundModelKey) {
		t.Error("the model's host did not get the key")
	}
}

func TestBrokerStartsAtTheFirstRequestAndEndsWithItsMount(t *testing.T) {
	t.Parallel()
	forBothUsers(t, func(t *testing.T, u *user) {
		testenv.Program(t, "curl")
		view := u.withBoundKey(newMadeUpHosts(t)).mount(boundRef)
		view.envofs("run", "--", "true").ok()
		if len(u.brokers()) > 0 {
			t.Error("a broker runs before any request")
		}
		view.envofs("run", "-c", callBound+"?in=query").ok().prints(accepted)
		view.envofs("doctor").ok().says("commands get a stand-in for BOUND_KEY (" + boundHost + ")").hides("broker")
		use := fmt.Sprintf("\t%d\t%d\tbroker\tBOUND_KEY %s\t200\n", u.brokers()[0].PID, u.uid, boundHost)
		eventually(t, "the use is in the audit file", func() bool { return strings.Contains(view.read(".envo/control/audit"), use) })
		view.run("cat", ".envo/control/audit").hides("check", "query")
		if !raceEnabled() && len(inMemory(t, view.status().PID, boundValue)) > 0 {
			t.Error("the server's memory holds the value")
		}

		// The socket in the view does not keep it busy.
		u.run("test", "-S", view.path(".envo/broker/socket")).ok()
		u.run(testenv.Program(t, "fusermount3"), "-u", view.Dir).ok()
		eventually(t, "the broker has ended", func() bool { return len(backgroundBelow(u.Root)) == 0 })
	})
}

func TestBrokerEndsWhenItsRunOrItsServerIsKilled(t *testing.T) {
	t.Parallel()
	u, _ := newBinder(t)
	ended := func() bool {
		left, _ := os.ReadDir(u.Root + "/tmp")
		return len(u.brokers()) == 0 && len(left) == 0
	}
	u.envofs("run", boundRef, "-c", callBound).ok().prints(accepted)
	if !ended() {
		t.Error("a run has left its broker or its files")
	}

	shell := u.startShell("envofs", "run", boundRef, "--")
	shell.sh(callBound).prints(accepted)
	must(t, syscall.Kill(shell.pid, syscall.SIGKILL))
	eventually(t, "the run's broker and files are gone", ended)

	u.envofs("up", boundRef).ok()
	u.envofs("run", "-c", callBound).ok().prints(accepted)
	must(t, syscall.Kill(u.status().PID, syscall.SIGKILL))
	eventually(t, "the mount's broker is gone", ended)
}

func TestDeadBrokerIsReplacedUntilItKeepsDying(t *testing.T) {
	t.Parallel()
	u, _ := newBinder(t)
	u.envofs("up", boundRef).ok()
	shell := u.startShell("envofs", "run", "--")
	doctorSays := func(text string) {
		eventually(t, "the doctor says "+text, func() bool { return strings.Contains(u.envofs("doctor").Stdout, text) })
	}
	for range 3 {
		shell.sh(callBound).prints(accepted)
		u.killBroker()
		doctorSays("it was killed")
	}
	doctorSays("FAIL  the broker has died 3 times")
	shell.sh(strings.Replace(callBound, "-sS", "-v", 1)).says("502", "the broker has died 3 times", "kill -9").hides(accepted)
	shell.sh("curl -sS https://other.test/echo").ok().says("Host: other.test")

	u.envofs("refresh").ok()
	shell.sh(callBound).prints(accepted)
	u.envofs("doctor").ok()
}

func TestRefreshReachesTheNextRequestOfARunningCommand(t *testing.T) {
	t.Parallel()
	u, hosts := newBinder(t)
	u.envofs("up", boundRef).ok()
	shell := u.startShell("envofs", "run", "--")
	shell.sh(callBound).prints(accepted)

	// The new value has another prefix, and so another stand-in.
	u.setBoundKey(nextBoundValue, "--bind", "BOUND_KEY="+boundHost+",new.test")
	u.envofs("refresh").ok()
	shell.sh(callBound).says("wrong key")
	u.envofs("run", "-c", `curl -sS -H "X-Key: $BOUND_KEY" https://new.test/echo`).ok().says("sk_test_envofsStandIn").hides(nextBoundValue)
	for _, host := range []string{boundHost, "new.test"} {
		if !strings.Contains(hosts.seenBy(host), nextBoundValue) {
			t.Errorf("%s did not get the new value", host)
		}
	}
	if listing := u.read(".envo/secrets/environ"); strings.Contains(listing, boundValue) || strings.Contains(listing, nextBoundValue) {
		t.Error("the listing has a value")
	}

	u.setBoundKey(boundValue, "--drop-bind", "BOUND_KEY")
	u.envofs("refresh").ok()
	shell.sh(callBound).says("wrong key")
	u.envofs("run", "-c", callBound+`; echo "$BOUND_KEY ${ENVOFS_BROKER-direct}"`).ok().prints(accepted + boundValue + " direct\n")
}

func TestBrokerThatStartsAfterARotationStillScrubsTheFormerValue(t *testing.T) {
	t.Parallel()
	u, hosts := newBinder(t)
	hosts.Routes.HandleFunc("/keys", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, boundValue) })
	u.envofs("up", boundRef).ok()
	u.setBoundKey(nextBoundValue)
	u.envofs("refresh").ok()
	u.envofs("run", "--", "curl", "-sS", "https://"+boundHost+"/keys").ok().says("sk_test_envofsStandIn").hides(boundValue)
}

func TestSwitchGivesARunningCommandNothingOfTheNextEnvironment(t *testing.T) {
	t.Parallel()
	u, hosts := newBinder(t)
	u.with("BOUND_KEY="+nextBoundValue).envofs("pack", "acme/prod", "--set", "BOUND_KEY", "--bind", "BOUND_KEY="+boundHost).ok()
	u.envofs("up", boundRef).ok()
	shell := u.startShell("envofs", "run", "--")
	shell.sh(callBound).prints(accepted)
	u.envofs("up", "acme/prod", "--switch").ok()
	shell.sh(callBound).says("wrong key")
	if strings.Contains(hosts.seenBy(boundHost), nextBoundValue) {
		t.Error("the old stand-in was given the new environment's value")
	}
	u.envofs("run", "-c", callBound).ok()
	if !strings.Contains(hosts.seenBy(boundHost), nextBoundValue) {
		t.Error("a new command was not given the new environment's value")
	}
}

func TestFirstBindingReachesTheNextCommandOfARunningAgent(t *testing.T) {
	t.Parallel()
	for _, fuse := range []bool{true, false} {
		t.Run(fmt.Sprint("FUSE ", fuse), func(t *testing.T) {
			t.Parallel()
			u, hosts := newBinder(t)
			u.piping("PASTED='Bearer "+boundValue+"'\n").envofs("pack", boundRef, "--drop-bind", "BOUND_KEY", "--from-env", "-").ok()
			words := []string{"envofs", "run", boundRef, "--agent", "--"}
			if !fuse {
				words = slices.Concat(withoutFUSE, words)
			}
			agent := u.startShell(words[0], words[1:]...)
			command := func(script string) result { return agent.sh("bash -c '" + script + "'") }
			bind := func(to string) {
				u.envofs("pack", boundRef, "--bind", "BOUND_KEY="+to).ok()
				if fuse {
					u.envofs("refresh").ok()
				}
			}
			command(callBound + `; echo "$BOUND_KEY ${ENVOFS_BROKER-direct}"`).says(accepted + "<envofs:BOUND_KEY> direct\n")
			if len(u.brokers()) > 0 {
				t.Error("a broker runs for a pack with no binding")
			}

			bind(boundHost)
			command(callBound+`; echo "$BOUND_KEY"`).says(accepted, "sk_live_envofsStandIn")
			if fuse {
				u.envofs("up", boundRef, "--secrets", "open").ok()
				u.run("cat", ".envo/secrets/environ").ok().says("envofsStandIn").hides(boundValue)
			}
			bind("new.test")
			command(callBound).says("wrong key")
			command(`curl -sS -H "Authorization: $PASTED" https://new.test/check`).prints(accepted)
			if strings.Count(hosts.seenBy(boundHost), boundValue) != 2 {
				t.Errorf("the first host has seen:\n%s", hosts.seenBy(boundHost))
			}
		})
	}
}

func TestCommandsKeepTheirOwnProxyAndRootsThroughNestedRuns(t *testing.T) {
	t.Parallel()
	u, hosts := newBinder(t)
	u.envofs("up", boundRef).ok()
	const other = "curl -sS https://other.test/echo"
	roots := proc.Environment(hosts.Env()).Get("SSL_CERT_FILE")
	u.write("roots.pem", "# another name for the same\n"+readFile(t, roots))
	u.with("CURL_CA_BUNDLE=roots.pem").envofs("run", "-c", "cd /; "+callBound+"; "+other).ok().says(accepted, "Host: other.test")

	// Other hosts go by the command's own proxy, and not by that of whoever mounted.
	elsewhere := newMadeUpHosts(t)
	u.with(elsewhere.Env()...).envofs("run", "-c", callBound+"; "+other).ok().says(accepted, "Host: other.test")
	if elsewhere.seenBy("other.test") == "" {
		t.Error("the command's own proxy was passed by")
	}

	u.with("SECOND_KEY="+nextBoundValue).envofs("pack", "acme/second", "--set", "SECOND_KEY", "--bind", "SECOND_KEY=second.test").ok()
	u.write("both", callBound+`; curl -sS -H "X-Key: $SECOND_KEY" https://second.test/echo; `+other)
	u.sh(`envofs run -- envofs run -- env ENVO_KEY="$ENVO_KEY" envofs run acme/second -- sh both`).ok().says(accepted, "Host: other.test").hides(nextBoundValue)
	if !strings.Contains(hosts.seenBy("second.test"), nextBoundValue) {
		t.Error("the inner run's host did not get its value")
	}

	proxy, err := url.Parse(strings.TrimSpace(u.envofs("run", "--", "printenv", "HTTPS_PROXY").ok().Stdout))
	must(t, err)
	password, _ := proxy.User.Password()
	u.envofs("run", "--mask", "--", "env").ok().says("<envofs:broker-password>").hides(password)
}
