package main

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// insideVariable tells the benchmark that it has namespaces of its own.
const insideVariable = "ENVOFS_BENCH_ISOLATED"

// broker measures the broker beside iron-proxy, from IRON_PROXY_BIN, and beside no proxy.
// It runs itself again where there is only loopback, and a made-up name can lead there.
func (l *lab) broker() {
	if os.Getenv(insideVariable) == "" {
		hosts := filepath.Join(l.newDir(), "hosts")
		check(os.WriteFile(hosts, []byte("127.0.0.1 "+serviceHost+"\n"), 0o644))
		again := l.with(insideVariable+"=1", "IRON_PROXY_BIN="+os.Getenv("IRON_PROXY_BIN")).command("",
			"unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc",
			"sh", "-ec", `ip link set lo up; mount --bind "$0" /etc/hosts; exec "$1" --only broker`, hosts, must(os.Executable()))
		again.Stdout, again.Stderr = os.Stdout, os.Stderr
		check(again.Run())
		return
	}
	s := l.startService()
	user := l.with("SSL_CERT_FILE="+s.rootFile, "KEY="+serviceKey)
	user.run("/", "envofs", "pack", "bench/bound", "--set", "KEY", "--bind", "KEY="+serviceHost)
	user.run("/", "envofs", "pack", "bench/unbound", "--set", "KEY")

	iron, stopIron := user.startIronProxy(s)
	defer stopIron()
	ours, stopOurs := user.startBroker()
	brokerSpeed(s.direct(), iron, ours)
	stopOurs()
	user.brokerMemory()
	user.brokerStart()
}

func (l *lab) brokerStart() {
	table("What a bound secret adds to `run` (ms)", "Command", "Not bound", "Bound", "Added")
	compare := func(name string, unbound, bound func() time.Duration) {
		t := medians(101, unbound, bound)
		added := t[1] - t[0]
		row(name, t[0], t[1], fmt.Sprintf("%.1f", added.Seconds()*1000)+verdict(added <= 5*time.Millisecond, "at most 5"))
	}
	fromStore := func(ref string) func() time.Duration {
		return func() time.Duration { return l.run("/", "envofs", "run", ref, "--", "true") }
	}
	fromMount := func(ref string) func() time.Duration {
		dir := must(os.MkdirTemp(l.dir, "view"))
		l.run("/", "envofs", "mount", ref, dir) // it ends with the lab
		return func() time.Duration { return l.run(dir, "envofs", "run", "--", "true") }
	}
	compare("`run SOURCE -- true`", fromStore("bench/unbound"), fromStore("bench/bound"))
	compare("`run -- true` on a mount", fromMount("bench/unbound"), fromMount("bench/bound"))
}

func brokerSpeed(direct, iron, ours *route) {
	const rounds = 5
	table("The broker", "Measure", "No proxy", "iron-proxy", "envofs", "Better by")
	// compare shows each route's median time in some unit.
	compare := func(name string, target float64, inUnit func(seconds float64) float64, measure func(*route) time.Duration) {
		on := func(r *route) func() time.Duration {
			return func() time.Duration {
				if r == nil {
					return 0
				}
				return measure(r)
			}
		}
		t := medians(rounds, on(direct), on(iron), on(ours))
		cells := []any{name}
		for _, took := range t {
			if took == 0 {
				cells = append(cells, took)
			} else {
				cells = append(cells, inUnit(took.Seconds()))
			}
		}
		row(append(cells, against(t[1], t[2], target))...)
	}
	microseconds := func(seconds float64) float64 { return seconds * 1e6 }
	const clients, requests, mebibytes = 16, 8000, 512

	compare("Median on a kept connection (µs)", 1, microseconds, (*route).latency)
	compare("The same, during a download (µs)", 0, microseconds, (*route).latencyDuringDownload)
	compare("Requests a second, 16 clients", 3, func(seconds float64) float64 { return requests / seconds },
		func(r *route) time.Duration { return r.load(clients, requests) })
	compare("The proxy's CPU time for each of those (µs)", 0, microseconds, func(r *route) time.Duration {
		return r.cpuTime(func() { r.load(clients, requests) }) / requests
	})
	for _, kind := range []string{"binary", "text"} {
		compare("Download, "+kind+" (MiB/s)", 1, func(seconds float64) float64 { return mebibytes / seconds },
			func(r *route) time.Duration { return r.download(kind, mebibytes) })
		compare("The proxy's CPU time for each MiB of that (µs)", 0, microseconds, func(r *route) time.Duration {
			return r.cpuTime(func() { r.download(kind, mebibytes) }) / mebibytes
		})
	}
	// iron-proxy has no HTTP/2, so its client falls back to the cheaper HTTP/1.1.
	compare("Download, binary, by a client that prefers HTTP/2 (MiB/s)", 0, func(seconds float64) float64 { return mebibytes / seconds },
		func(r *route) time.Duration {
			preferring := *r
			preferring.http2 = true
			return preferring.download("binary", mebibytes)
		})
}

func (l *lab) brokerMemory() {
	table("The broker's peak memory (MiB)", "Protocol", "After a gigabyte", "With 1,000 idle connections, and another gigabyte")
	for _, protocol := range []string{"HTTP/1.1", "HTTP/2"} {
		r, stop := l.startBroker()
		r.http2 = protocol == "HTTP/2"
		r.download("binary", 1024)
		alone := procNumber(r.pid, "status", "VmHWM:") / 1024
		idle := make([]*http.Transport, 1000)
		for i := range idle {
			idle[i] = r.newClient()
			r.get(idle[i], "/small")
		}
		r.download("binary", 1024)
		crowded := procNumber(r.pid, "status", "VmHWM:") / 1024
		row(protocol, alone, number(crowded)+verdict(crowded < 60, "under 60"))
		for _, client := range idle {
			client.CloseIdleConnections()
		}
		stop()
	}
}

// get fails unless the service got the real key, and returns the size of its answer.
func (r *route) get(client *http.Transport, path string) int64 {
	request := must(http.NewRequest(http.MethodGet, "https://"+serviceHost+path, nil))
	request.Header.Set("Authorization", "Bearer "+r.key)
	response := must(client.RoundTrip(request))
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		log.Panicf("%s: %s", response.Status, bytes.TrimSpace(must(io.ReadAll(response.Body))))
	}
	return must(io.Copy(io.Discard, response.Body))
}

func (r *route) latency() time.Duration {
	client := r.newClient()
	defer client.CloseIdleConnections()
	return medianColumns(2000, func() []time.Duration {
		start := time.Now()
		r.get(client, "/small")
		return []time.Duration{time.Since(start)}
	})[0]
}

func (r *route) latencyDuringDownload() time.Duration {
	client := r.newClient()
	defer client.CloseIdleConnections()
	r.get(client, "/small")
	var done atomic.Bool
	go func() {
		r.download("binary", 1024)
		done.Store(true)
	}()
	var times []time.Duration
	for !done.Load() {
		start := time.Now()
		r.get(client, "/small")
		times = append(times, time.Since(start))
	}
	slices.Sort(times)
	return times[len(times)/2]
}

// load times some requests, shared among clients that each have a connection open.
func (r *route) load(clients, requests int) time.Duration {
	all := make([]*http.Transport, clients)
	for i := range all {
		all[i] = r.newClient()
		defer all[i].CloseIdleConnections()
		r.get(all[i], "/small")
	}
	var running sync.WaitGroup
	start := time.Now()
	for _, client := range all {
		running.Go(func() {
			for range requests / clients {
				r.get(client, "/small")
			}
		})
	}
	running.Wait()
	return time.Since(start)
}

func (r *route) download(kind string, mebibytes int) time.Duration {
	client := r.newClient()
	defer client.CloseIdleConnections()
	start := time.Now()
	if size := r.get(client, fmt.Sprintf("/large/%s/%d", kind, mebibytes)); size != int64(mebibytes)<<20 {
		log.Panicf("got %d bytes of %d MiB", size, mebibytes)
	}
	return time.Since(start)
}

// cpuTime returns what the proxy uses during work. Unlike elapsed time, that hardly depends on what else the machine does.
func (r *route) cpuTime(work func()) time.Duration {
	if r.pid == 0 {
		return 0
	}
	before := cpuTimeOf(r.pid)
	work()
	return cpuTimeOf(r.pid) - before
}

func cpuTimeOf(pid int) (total time.Duration) {
	for _, thread := range must(os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))) {
		total += time.Duration(procNumber(pid, "task/"+thread.Name()+"/schedstat", ""))
	}
	return total
}
