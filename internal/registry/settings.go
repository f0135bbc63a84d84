package registry

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/message"
)

// hostedURL is the registry that envo uses when none is named.
const hostedURL = "https://envo.sh/api"

// Settings say which registry to call, and as whom. They marshal to JSON with
// the token, and print without it.
type Settings struct {
	URL       string `json:"url"`
	Token     string `json:"token,omitempty"`
	AllowHTTP bool   `json:"allowHTTP,omitempty"` // plain HTTP beyond loopback
}

// Format prints the URL alone, whatever the verb.
func (s Settings) Format(f fmt.State, _ rune) { _, _ = f.Write([]byte(s.URL)) }

// Resolve finds the settings where envo does: the flag, then the environment,
// then envo's config.json. It reports whether any of them names a registry or
// a token.
func Resolve(flagURL string) (s Settings, configured bool, err error) {
	s = Settings{
		URL:       cmp.Or(flagURL, os.Getenv("ENVO_REGISTRY")),
		Token:     strings.TrimSpace(os.Getenv("ENVO_TOKEN")),
		AllowHTTP: os.Getenv("ENVOFS_ALLOW_HTTP") == "1",
	}
	if s.URL == "" || s.Token == "" {
		saved, err := readConfig(filepath.Join(disk.EnvoDir(), "config.json"))
		if err != nil {
			return Settings{}, false, err
		}
		s.URL = cmp.Or(s.URL, saved.Registry)
		s.Token = cmp.Or(s.Token, strings.TrimSpace(saved.Token))
	}
	configured = s.URL != "" || s.Token != ""
	s.URL = cmp.Or(s.URL, hostedURL)
	return s, configured, nil
}

// Required is Resolve for a command that makes no sense without a registry. The
// hosted one is called only with a token.
func Required(flagURL string) (Settings, error) {
	settings, configured, err := Resolve(flagURL)
	if err == nil && !configured {
		err = message.WithHint(errors.New("no registry or token is configured"),
			"set ENVO_TOKEN, and name your registry with --registry or ENVO_REGISTRY")
	}
	return settings, err
}

func readConfig(path string) (saved struct{ Registry, Token string }, err error) {
	text, err := os.ReadFile(path)
	if disk.IsAbsent(err) {
		return saved, nil
	}
	if err != nil {
		return saved, fmt.Errorf("cannot read the registry settings: %w", err)
	}
	if json.Unmarshal(text, &saved) != nil {
		// The decoder's own message may quote part of the token.
		return saved, message.WithHint(fmt.Errorf("%s is malformed", path),
			`it should be a JSON object such as {"registry": "https://…", "token": "envo_…"}`)
	}
	return saved, nil
}

// CheckURL says what is wrong with a registry's address. Whether plain HTTP may be
// used is decided on each machine, at the call.
func CheckURL(address string) error {
	_, err := Settings{URL: address, AllowHTTP: true}.baseURL()
	return err
}

// baseURL checks the settings, and returns the URL in one spelling.
func (s Settings) baseURL() (*url.URL, error) {
	// Until the URL is known to hold no password, messages leave it out.
	base, err := url.Parse(strings.TrimRight(s.URL, "/"))
	switch {
	case err != nil || base.Hostname() == "" || base.Scheme != "http" && base.Scheme != "https":
		return nil, message.WithHint(errors.New("the registry's address is not an http or https URL"),
			"give one such as https://registry.example.com in --registry or ENVO_REGISTRY")
	case base.User != nil || base.RawQuery != "" || base.Fragment != "":
		return nil, message.WithHint(errors.New("the registry's URL may not have a user, a password, a query or a fragment"),
			"put the token in ENVO_TOKEN")
	case base.Scheme == "http" && !s.AllowHTTP && !isLoopback(base):
		return nil, message.WithHint(fmt.Errorf("%s is plain HTTP, which would show the token to the network", base),
			"use https, or set ENVOFS_ALLOW_HTTP=1 on a network that you trust")
	case strings.ContainsFunc(s.Token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return nil, message.WithHint(errors.New("the registry token has white space or a character outside ASCII"),
			"copy it again into ENVO_TOKEN or ~/.config/envo/config.json")
	}
	base.Host = strings.ToLower(base.Host)
	return base, nil
}

func isLoopback(u *url.URL) bool {
	addr, _ := netip.ParseAddr(u.Hostname())
	return addr.IsLoopback() || u.Hostname() == "localhost"
}
