package main

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/envofs/envofs/internal/registry"
	"github.com/envofs/envofs/internal/registry/server"
	"github.com/envofs/envofs/internal/registry/server/bucket"
	"github.com/envofs/envofs/internal/testenv"
)

func TestReplicasOnADirectory(t *testing.T) {
	testenv.Home(t)
	testReplicas(t, func(t *testing.T) string { return t.TempDir() })
}

func TestReplicasOnS3(t *testing.T) {
	if testing.Short() {
		t.Skip("SeaweedFS takes about 20 seconds to start")
	}
	testenv.Home(t)
	location := startSeaweed(t)
	testReplicas(t, func(t *testing.T) string { return location + "&prefix=" + filepath.Base(t.Name()) + "/" })
}

func testReplicas(t *testing.T, newStore func(*testing.T) string) {
	for name, test := range map[string]func(*testing.T, *cluster){
		"ConcurrentPushesGetDistinctVersions": concurrentPushesGetDistinctVersions,
		"OneOfRacingReplacementsWins":         oneOfRacingReplacementsWins,
		"KillLosesNoAcknowledgedPush":         killLosesNoAcknowledgedPush,
		"LargeBundleArrivesWholeOrNotAtAll":   largeBundleArrivesWholeOrNotAtAll,
	} {
		t.Run(name, func(t *testing.T) {
			store := newStore(t)
			secret := output(t, "token", "create", "ci", "--scope", "push", "--store", store)
			test(t, &cluster{t: t, store: store, secret: secret, acknowledged: map[int]string{}})
		})
	}
}

// A cluster is a store, and the pushes that its replicas have acknowledged.
type cluster struct {
	t             *testing.T
	store, secret string

	mu           sync.Mutex
	acknowledged map[int]string
}

func (c *cluster) start() (*replica, *registry.Client) {
	r := startReplica(c.t, "--store", c.store, "--rate", "1e6")
	return r, r.client(c.t, c.secret)
}

func (c *cluster) push(client *registry.Client, bundle string) error {
	version, err := client.Push(c.t.Context(), ref, strings.NewReader(bundle), int64(len(bundle)))
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, taken := c.acknowledged[version]; taken {
		c.t.Errorf("two pushes got version %d", version)
	}
	c.acknowledged[version] = bundle
	return nil
}

func (c *cluster) count() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.acknowledged)
}

// verify finds each acknowledged bundle in the store, under its number.
func (c *cluster) verify() {
	ctx := c.t.Context()
	store, err := bucket.Open(ctx, c.store)
	if err != nil {
		c.t.Fatal(err)
	}
	defer store.Close()
	for number, want := range c.acknowledged {
		var v server.Version
		if err := store.ReadJSON(ctx, fmt.Sprintf("packs/%s/versions/%d", ref, number), &v); err != nil {
			c.t.Fatal(err)
		}
		bundle, err := server.NewPacks(store).Open(ctx, ref, v)
		if err != nil {
			c.t.Fatal(err)
		}
		if got, err := io.ReadAll(bundle); err != nil || string(got) != want {
			c.t.Errorf("version %d is %.20q, want %.20q (%v)", number, got, want, err)
		}
		_ = bundle.Close()
	}
}

func (c *cluster) wantLatest(client *registry.Client, want string) registry.Tag {
	c.t.Helper()
	blob, err := client.Pull(c.t.Context(), ref, registry.Tag{})
	if err != nil {
		c.t.Fatal(err)
	}
	defer blob.Discard()
	defer blob.Buffer.Close()
	if got := string(blob.Buffer.Bytes()); got != want {
		c.t.Errorf("the latest is %.20q of %d bytes, want %.20q of %d", got, len(got), want, len(want))
	}
	return blob.Tag
}

func concurrentPushesGetDistinctVersions(t *testing.T, c *cluster) {
	var clients [2]*registry.Client
	for i := range clients {
		_, clients[i] = c.start()
	}
	var pushes sync.WaitGroup
	for i := range 50 {
		pushes.Go(func() {
			if err := c.push(clients[i%2], strings.Repeat(fmt.Sprintln(i), 1000)); err != nil {
				t.Error(err)
			}
		})
	}
	pushes.Wait()
	if c.count() != 50 {
		t.Fatalf("got %d versions", c.count())
	}
	c.verify()
	for _, client := range clients {
		c.wantLatest(client, c.acknowledged[50])
	}
}

func oneOfRacingReplacementsWins(t *testing.T, c *cluster) {
	var clients [2]*registry.Client
	for i := range clients {
		_, clients[i] = c.start()
	}
	var seen registry.Tag
	for want := 1; want <= 2; want++ {
		var pushes sync.WaitGroup
		var winners atomic.Int32
		for i := range 10 {
			pushes.Go(func() {
				version, err := clients[i%2].Replace(t.Context(), ref, seen, strings.NewReader("bundle"), 6)
				if version == want {
					winners.Add(1)
				} else if !errors.Is(err, registry.ErrOvertaken) {
					t.Errorf("got version %d, %v", version, err)
				}
			})
		}
		if pushes.Wait(); winners.Load() != 1 {
			t.Errorf("%d pushes got version %d", winners.Load(), want)
		}
		seen = c.wantLatest(clients[0], "bundle")
	}
}

func killLosesNoAcknowledgedPush(t *testing.T, c *cluster) {
	for round := range 3 {
		r, client := c.start()
		var pushers sync.WaitGroup
		for pusher := range 8 {
			pushers.Go(func() {
				for n := 0; c.push(client, strings.Repeat(fmt.Sprintln(round, pusher, n), 10_000)) == nil; {
					n++
				}
			})
		}
		enough := c.count() + 15
		eventually(t, "pushes", func() bool { return c.count() >= enough })
		_ = r.Process.Kill()
		pushers.Wait()
	}
	_, client := c.start()
	if err := c.push(client, "last"); err != nil {
		t.Fatal(err)
	}
	c.wantLatest(client, "last")
	c.verify()
}

func largeBundleArrivesWholeOrNotAtAll(t *testing.T, c *cluster) {
	r, client := c.start()
	large := strings.Repeat("an S3 upload of several parts\n", 700_000)
	if err := c.push(client, large); err != nil {
		t.Fatal(err)
	}
	for i, sent := range []int{100, len(large) - 1} {
		if _, err := client.Push(t.Context(), ref, strings.NewReader(large[:sent]), int64(len(large))); err == nil {
			t.Fatal("part of a bundle was acknowledged")
		}
		eventually(t, "the server to give up", func() bool { return strings.Count(r.log(), `"status":400`) > i })
	}
	c.wantLatest(client, large)
}

func TestAnS3ServerThatIgnoresIfNoneMatchIsRefused(t *testing.T) {
	testenv.Home(t)
	careless := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer careless.Close()
	out, err := program(t, "serve", "--listen", "127.0.0.1:0", "--store", s3Location(t, careless.URL)).CombinedOutput()
	if err == nil || !strings.Contains(string(out), "If-None-Match") {
		t.Errorf("got %v\n%s", err, out)
	}
}

// s3Location also confines the AWS SDK to made-up credentials.
func s3Location(t *testing.T, endpoint string) string {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("AWS_ACCESS_KEY_ID", "test")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "test")
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	return "s3://packs?region=us-east-1&use_path_style=true&endpoint=" + endpoint
}

// startSeaweed runs SeaweedFS on loopback and returns the URL of a new bucket.
func startSeaweed(t *testing.T) string {
	weed, dir := testenv.Program(t, "weed"), t.TempDir()
	args := []string{
		"-logtostderr", "server", "-dir=" + dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1",
		"-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=32", "-volume.minFreeSpace=0",
		"-s3", "-s3.port.iceberg=0", "-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock",
	}
	var held []net.Listener
	for _, service := range []string{"s3", "filer", "master", "volume"} {
		for _, flag := range []string{"port", "port.grpc"} {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				t.Fatal(err)
			}
			held = append(held, listener)
			port := listener.Addr().(*net.TCPAddr).Port
			args = append(args, fmt.Sprintf("-%s.%s=%d", service, flag, port))
			// No flag moves the socket that goes with a gRPC port.
			t.Cleanup(func() { _ = os.Remove(fmt.Sprintf("/tmp/seaweedfs-%s-grpc-%d.sock", service, port)) })
		}
	}
	for _, listener := range held {
		_ = listener.Close()
	}
	location := s3Location(t, "http://"+held[0].Addr().String())
	cmd := exec.CommandContext(t.Context(), weed, args...)
	cmd.Dir = dir
	background(t, cmd)
	// SeaweedFS takes its admin from the AWS variables, and makes a bucket when
	// an admin first writes to it. It takes small objects well before large ones.
	eventually(t, "SeaweedFS", func() bool {
		store, err := bucket.Init(t.Context(), location)
		if err != nil {
			return false
		}
		defer store.Close()
		return store.Create(t.Context(), rand.Text(), bytes.NewReader(make([]byte, 1<<20))) == nil
	})
	return location
}
