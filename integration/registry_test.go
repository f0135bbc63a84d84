package integration

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/envofs/envofs/internal/testenv"
)

const (
	fleetRef   = "acme/fleet-agent"
	fleetKey   = ".envo/secrets/keys/OPENAI_API_KEY"
	fleetKeyV1 = "fake-openai-CANARY-4f1c9a7e20b3"
	fleetKeyV2 = "fake-openai-CANARY-rotated-longer-9b77e1d05c"
)

// A testRegistry is envofs-registry behind a proxy that counts its answers and
// can stage an outage.
type testRegistry struct {
	URL, Store, Token string
	owner             *user

	down                 atomic.Bool
	bundles, notModified atomic.Int32
}

// startRegistry returns the registry, and the user with a token to push to it.
func startRegistry(u *user, flags ...string) (*testRegistry, *user) {
	u.t.Helper()
	r := &testRegistry{Store: u.Root + "/registry", owner: u}
	r.Token, _ = r.mint("author", "--scope", "push")
	log, err := os.Create(u.Root + "/registry.log")
	must(u.t, err)
	defer log.Close()
	server := u.command("envofs-registry", append([]string{"serve", "--store", r.Store, "--listen", "127.0.0.1:0"}, flags...)...)
	server.Stderr = log
	must(u.t, server.Start())
	u.t.Cleanup(func() { _, _ = server.Process.Kill(), server.Wait() })
	var listening struct{ URL string }
	eventually(u.t, "the registry listens", func() bool {
		return json.Unmarshal([]byte(readFile(u.t, log.Name())), &listening) == nil
	})

	target, err := url.Parse(listening.URL)
	must(u.t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ModifyResponse = func(response *http.Response) error {
		if response.StatusCode == http.StatusNotModified {
			r.notModified.Add(1)
		} else if response.Header.Get("Content-Type") == "application/octet-stream" {
			r.bundles.Add(1)
		}
		return nil
	}
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if r.down.Load() {
			panic(http.ErrAbortHandler)
		}
		proxy.ServeHTTP(w, request)
	}))
	u.t.Cleanup(front.Close)
	r.URL = front.URL
	return r, u.with("ENVO_REGISTRY="+r.URL, "ENVO_TOKEN="+r.Token)
}

func (r *testRegistry) mint(name string, flags ...string) (secret, id string) {
	r.owner.t.Helper()
	created := r.owner.run("envofs-registry", append([]string{"token", "create", name, "--store", r.Store}, flags...)...).ok()
	var list []struct{ ID string }
	r.owner.run("envofs-registry", "token", "list", "--json", "--store", r.Store).ok().decode(&list)
	return strings.TrimSpace(created.Stdout), list[len(list)-1].ID
}

// put stores one of the blobs that envo sent for acme/fleet-agent, as it is.
func (r *testRegistry) put(ref, version string) {
	t := r.owner.t
	t.Helper()
	blob := readFile(t, fixture("bundles/fleet-agent."+version+".registry"))
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPut, r.URL+"/v1/packs/"+ref, strings.NewReader(blob))
	must(t, err)
	request.Header.Set("Authorization", "Bearer "+r.Token)
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		t.Fatalf("the push got %s", response.Status)
	}
}

func TestRegistryServesTheBlobsThatEnvoPushed(t *testing.T) {
	t.Parallel()
	r, u := startRegistry(newUser(t))
	r.put(fleetRef, "v1")
	view := u.mount(fleetRef)
	view.run("cat", ".env.d/fleet-agent.local").prints(readFile(t, fixture("expected/fleet-agent.v1.envfile")))
	r.put(fleetRef, "v2")
	view.envofs("refresh").ok().says("v2", r.URL)
	view.run("cat", ".env.d/fleet-agent.local").prints(readFile(t, fixture("expected/fleet-agent.v2.envfile")))

	u.mount(fleetRef).run("cat", fleetKey).prints(fleetKeyV2)
	if n := r.bundles.Load(); n != 2 {
		t.Errorf("two versions took %d downloads", n)
	}
	u.sh(`test -n "$(find ~/.cache/envofs -type f)"`).ok()
	u.run("grep", "-rlE", "CANARY|agents-debug|"+r.Token, u.Home, r.Store, u.Root+"/registry.log").exits(1)
	view.envofs("status", "--json").ok().hides(r.Token)
}

func TestRegistryCarriesPacksBetweenEnvoAndEnvofs(t *testing.T) {
	t.Parallel()
	envo := testenv.Envo(t)
	r, u := startRegistry(newUser(t))
	u.envofs("push", fixture("packs/fleet-agent/v1")).ok()
	theirs := u.in("theirs")
	theirs.run(envo, "up", fleetRef, "--registry", r.URL).ok()
	theirs.run("cat", ".env.d/fleet-agent.local").prints(readFile(t, fixture("expected/fleet-agent.v1.envfile")))

	theirs.sh(`mkdir -p .envo/packs/fleet-agent && cp -R "$FIXTURES/packs/fleet-agent/v2" .envo/packs/fleet-agent/`).ok()
	theirs.run(envo, "push", "--no-pack", "--ref", "acme/other", "--registry", r.URL).ok()
	ours := u.in("ours")
	ours.envofs("up", "acme/other").ok()
	ours.run("cat", fleetKey).prints(fleetKeyV2)
}

func TestRegistryOutageMountsTheCacheAndSaysHowOldItIs(t *testing.T) {
	t.Parallel()
	r, u := startRegistry(newUser(t))
	r.put(fleetRef, "v1")
	r.down.Store(true)
	u.envofs("up", fleetRef).exits(1).says("cannot reach the registry", r.URL)
	r.down.Store(false)
	u.mount(fleetRef)

	r.down.Store(true)
	cached, _ := filepath.Glob(u.Home + "/.cache/envofs/registry/*/latest")
	confirmed := time.Now().Add(-3 * time.Hour)
	must(t, os.Chtimes(cached[0], confirmed, confirmed))
	view := u.mount(fleetRef)
	view.run("cat", fleetKey).prints(fleetKeyV1)
	view.run("cat", ".envo/doctor").says("cached copy", "3 hours ago", "cannot reach the registry")

	r.down.Store(false)
	view.envofs("refresh").ok()
	view.run("cat", ".envo/doctor").hides("cached copy")
}

func TestRegistryRefusalShowsInTheDoctorAndEndsTheCache(t *testing.T) {
	t.Parallel()
	r, u := startRegistry(newUser(t))
	r.put(fleetRef, "v1")
	secret, id := r.mint("agent")
	u = u.with("ENVO_TOKEN=" + secret)
	view := u.mount(fleetRef, "--watch=200ms")
	u.run("envofs-registry", "token", "revoke", id, "--store", r.Store).ok()
	eventually(t, "the doctor reports the refusal", func() bool { return strings.Contains(view.read(".envo/doctor"), "revoked") })
	view.run("cat", fleetKey).prints(fleetKeyV1)

	u.envofs("up", fleetRef).exits(1).says("401", "ENVO_TOKEN").hides(secret)
	r.down.Store(true)
	u.envofs("up", fleetRef).exits(1).says("cannot reach the registry")
}

func TestRegistryCannotSwapInAnotherRefsBundle(t *testing.T) {
	t.Parallel()
	r, u := startRegistry(newUser(t))
	u.envofs("push", fixture("packs/fleet-agent/v1"), "--ref", "acme/staging").ok()
	view := u.mount("acme/staging")
	r.put("acme/staging", "v2")
	view.envofs("refresh").exits(1).says("was not pushed to acme/staging")
	view.run("cat", fleetKey).prints(fleetKeyV1)
	u.envofs("up", "acme/staging").exits(1).says("was not pushed to acme/staging")

	r.down.Store(true)
	u.mount("acme/staging").run("cat", fleetKey).prints(fleetKeyV1)
}

func TestRegistryCannotRollAMountBack(t *testing.T) {
	t.Parallel()
	r, u := startRegistry(newUser(t))
	r.put(fleetRef, "v2")
	view := u.mount(fleetRef)
	r.put(fleetRef, "v1")
	for range 2 {
		view.envofs("refresh").exits(1).says("older")
	}
	view.run("cat", fleetKey).prints(fleetKeyV2)
	view.run("cat", ".envo/doctor").says("older")
	if n := r.bundles.Load(); n != 2 {
		t.Errorf("two versions took %d downloads", n)
	}

	u.envofs("mount", fleetRef, ".").exits(1).says("older than the v2 that it gave before", "rm -f "+u.Home)

	r.down.Store(true)
	u.mount(fleetRef).run("cat", fleetKey).prints(fleetKeyV2)
}

func TestRegistryRotationReachesFiftyWatchingMounts(t *testing.T) {
	const mounts, interval = 50, 3 * time.Second
	r, u := startRegistry(newUser(t))
	r.put(fleetRef, "v1")
	var views []*user
	for range mounts {
		views = append(views, u.mount(fleetRef, "--watch="+interval.String()))
	}
	idle := r.notModified.Load() + mounts
	eventually(t, "the mounts have polled", func() bool { return r.notModified.Load() >= idle })
	if n := r.bundles.Load(); n != 1 {
		t.Errorf("an unchanged pack was downloaded %d times", n)
	}

	u.envofs("push", fixture("packs/fleet-agent/v2"), "--force").ok()
	pushed := time.Now()
	for _, view := range views {
		eventually(t, "each mount has the rotation", func() bool { return readFile(t, view.path(fleetKey)) == fleetKeyV2 })
	}
	if took := time.Since(pushed); took > 2*interval {
		t.Errorf("the rotation took %v, over two intervals of %v", took, interval)
	} else {
		t.Logf("the rotation took %v", took)
	}
}

func TestWhoamiDescribesTheToken(t *testing.T) {
	t.Parallel()
	alone := newUser(t)
	alone.envofs("whoami").exits(1).says("no registry or token is configured")
	r, u := startRegistry(alone)
	secret, _ := r.mint("deploy", "--only", "acme/prod")
	u.with("ENVO_TOKEN="+secret).envofs("whoami").ok().says(r.URL, "deploy", "pull", "acme/prod").hides(secret)
	u.with("ENVO_TOKEN=").envofs("whoami").exits(1).says("no token is set")

	alone.write("~/.config/envo/config.json", `{"registry": "`+r.URL+`/", "token": "`+r.Token+`"}`)
	var who struct{ Registry, Kind, Name, Scope string }
	alone.envofs("whoami", "--json").ok().decode(&who)
	if who.Registry != r.URL || who.Kind != "token" || who.Name != "author" || who.Scope != "push" {
		t.Errorf("got %+v", who)
	}
	alone.envofs("whoami", "--registry", "http://registry.invalid").exits(1).says("ENVOFS_ALLOW_HTTP=1")
}
