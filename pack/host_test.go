package pack

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
)

func TestHostsHaveOneSpelling(t *testing.T) {
	for text, want := range map[string]string{
		"API.Example.com.": "api.example.com", "api.example.com:443": "api.example.com", "*.Example.com:8443": "*.example.com:8443",
		"localhost:1443": "localhost:1443", "127.0.0.1": "127.0.0.1", "0::1": "[::1]", "[::1]": "[::1]", "[::443]:443": "[::443]",
		"b.example, a.example,B.example:443": "a.example, b.example",
	} {
		if got := must(ParseHosts(text)).String(); got != want {
			t.Errorf("%s became %s, want %s", text, got, want)
		}
	}
	for text, cause := range map[string]string{
		"": "domain name", "a..b": "domain name", "a b": "domain name", "bücher.example": "ASCII", "10.0.0.256": "IP address", "*.10.0.0.1": "IP address",
		"fe80::1%eth0": "IP address", "a.example,": "domain name", "https://CANARY.example": "scheme", "CANARY@a.example": "user",
		"*": "first part", "a.*.example": "first part", "*a.example": "first part", "*.com": "two parts",
		"a.example:": "port", "a.example:0": "port", "a.example:65536": "port", "a.example:CANARY": "port",
	} {
		_, err := ParseHosts(text)
		refused(t, err, cause)
	}
}

func TestHostsMatchOnlyWhatTheyName(t *testing.T) {
	hosts := must(ParseHosts("key.example, *.api.example:8443, ::1"))
	for address, want := range map[string]bool{
		"key.example:443": true, "KEY.example.:443": true, "a.api.example:8443": true, "a.b.api.example:8443": true, "[0::1]:443": true,
		"key.example:80": false, "a.key.example:443": false, "\u212Aey.example:443": false, "key.example.org:443": false,
		"api.example:8443": false, ".api.example:8443": false, "myapi.example:8443": false, "a.api.example:443": false, "a/.api.example:8443": false,
	} {
		name, port, _ := net.SplitHostPort(address)
		if got := hosts.Match(name, must(strconv.Atoi(port))); got != want {
			t.Errorf("%s: got %v", address, got)
		}
	}
}

func FuzzParseHosts(f *testing.F) {
	f.Add("*.Example.com:8443, [::1], 10.0.0.1")
	f.Fuzz(func(t *testing.T, text string) {
		hosts, err := ParseHosts(text)
		if err == nil && !slices.Equal(must(ParseHosts(hosts.String())), hosts) {
			t.Errorf("%q does not come back from %v", text, hosts)
		}
	})
}

func boundTo(parent *Pack, hosts string) *Pack {
	d := parent.Next()
	d.Vars[0].Hosts = must(ParseHosts(hosts))
	return must(d.Build(testKey))
}

func TestABindingMergesByItselfAndOutweighsAPlainMark(t *testing.T) {
	root := after(nil, "A=1")
	d := boundTo(root, "a.example").Next()
	if merge := d.Merge(after(root, "A=2").Next(), ""); len(merge.Clashes) > 0 {
		t.Fatalf("%v clash", merge.Clashes)
	}
	if p := must(d.Build(testKey)); values(p)["A"] != "2" || p.Env.Vars[0].Hosts.String() != "a.example" {
		t.Errorf("got %v, bound to %v", values(p), p.Env.Vars[0].Hosts)
	}

	d = after(root, "A:plain").Next()
	d.Merge(boundTo(root, "a.example").Next(), "")
	if p := must(d.Build(testKey)); p.Env.Vars[0].Mark == MarkedPlain || len(p.Manifest.PlainKeys) > 0 || !p.Env.Vars[0].Bound() {
		t.Errorf("got %+v", p.Env.Vars[0])
	}

	merge := boundTo(root, "a.example").Next().Merge(boundTo(root, "b.example").Next(), "")
	if !slices.Equal(merge.Clashes, []Item{{BindingItem, "A"}}) {
		t.Errorf("got the clashes %v", merge.Clashes)
	}
}

func TestDeletingTheRecordDoesNotDropABinding(t *testing.T) {
	dir := t.TempDir()
	check(boundTo(after(nil, "A=1"), "a.example").WriteDir(dir))
	if p := must(OpenDir(dir, testKey)); !p.Env.Vars[0].Bound() || p.Edited() {
		t.Errorf("got %+v", p.Env.Vars[0])
	}
	check(os.Remove(filepath.Join(dir, recordFile)))
	_, err := OpenDir(dir, testKey)
	refused(t, err, "version.enc is missing")
}

func TestABindingOutlastsAMergeThatMovesItsKeyToAProvider(t *testing.T) {
	base := boundTo(after(nil, "A=1 B=1"), "a.example")
	moved := withLines(base, "-A")
	moved.Credentials = []Credential{{Auth: Auth{"groq", EnvKind, "A", ""}, Data: sealed("1")}}
	moved.SetBindings(base.Next().Bindings())
	d := after(base, "B=2").Next()
	d.Merge(must(moved.Build(testKey)).Next(), "")
	if got := must(d.Build(testKey)).Env.Names(func(v Var) bool { return v.FromAuth && v.Bound() }); !slices.Equal(got, []string{"A"}) {
		t.Errorf("the bound keys are %v", got)
	}
}
