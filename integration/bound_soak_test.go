package integration

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
)

// soakVisit makes one request on a new connection, in one of the ways that a broker must clean up after.
func soakVisit(transport *http.Transport, standIn string, n int) error {
	transport = transport.Clone()
	transport.ForceAttemptHTTP2 = n%2 == 0
	defer transport.CloseIdleConnections()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	targets := []string{boundHost + "/echo", boundHost + "/echo/gzip", boundHost + "/echo/split", boundHost + "/endless", "other.test/echo"}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+targets[n%len(targets)], nil)
	if err != nil {
		return err
	}
	request.SetBasicAuth(strconv.Itoa(n), standIn)
	request.Close = true
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, 300_000)) // and leaves the endless one
	if err == nil && (!strings.Contains(string(body), fmt.Sprintf("basic %d:%s\n", n, standIn)) || strings.Contains(string(body), boundRandom)) {
		err = fmt.Errorf("%s gave %.500q", request.URL, body)
	}
	return err
}

func TestSoakBrokerThroughLoadAndRotations(t *testing.T) {
	t.Parallel()
	u, hosts := newBinder(t)
	hosts.Routes.HandleFunc("/endless", func(w http.ResponseWriter, r *http.Request) {
		text := requestText(r, false) + strings.Repeat("more ", 10_000)
		for err := error(nil); err == nil; {
			_, err = io.WriteString(w, text)
		}
	})
	view := u.mount(boundRef)
	given := strings.Fields(view.startShell("envofs", "run", "--no-mask", "--").sh(`echo "$HTTPS_PROXY" "$SSL_CERT_FILE" "$BOUND_KEY"`).ok().Stdout)
	proxy, err := url.Parse(given[0])
	must(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(readFile(t, given[1])))
	transport := &http.Transport{Proxy: http.ProxyURL(proxy), TLSClientConfig: &tls.Config{RootCAs: roots}}

	rotations := 0
	load := func(rounds int) {
		for range rounds {
			var clients errgroup.Group
			clients.SetLimit(8)
			clients.Go(func() error { return os.WriteFile(view.path(".envo/control/refresh"), []byte("1"), 0) })
			for n := range 60 {
				clients.Go(func() error { return soakVisit(transport, given[2], n) })
			}
			must(t, clients.Wait())
			rotations++
			u.setBoundKey(fmt.Sprint(boundValue, 1000+rotations))
		}
	}
	load(2)
	broker := u.brokers()[0].PID
	before, after := usageOf(t, broker), usage{}
	rounds := soakRounds(100)
	load(rounds)
	defer func() { t.Logf("before: %+v, after %d connections: %+v", before, 60*rounds, after) }()
	// Connections to the host are kept for the next request, and there are never many more of them than clients.
	const slackKiB, keptConnections = 24 << 10, 24
	eventually(t, "the broker is back to its size", func() bool {
		after = usageOf(t, broker)
		return (after.residentKiB < before.residentKiB+slackKiB || raceEnabled()) && after.descriptors <= before.descriptors+keptConnections
	})
}

func usageOf(t testing.TB, pid int) usage {
	descriptors, listErr := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
	_, resident, _ := strings.Cut(readFile(t, fmt.Sprintf("/proc/%d/status", pid)), "RssAnon:")
	kiB, err := strconv.Atoi(strings.Fields(resident)[0])
	must(t, errors.Join(listErr, err))
	return usage{residentKiB: kiB, descriptors: len(descriptors)}
}
