package registry

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/envofs/envofs/internal/message"
)

// The kinds of failure, for errors.Is.
var (
	ErrRefused   = errors.New("the registry refused the token")  // 401 or 403
	ErrNotFound  = errors.New("the registry has no such pack")   // 404
	ErrTooLarge  = errors.New("the bundle is over a size limit") // 413, or MaxSize
	ErrOvertaken = errors.New("another push came first")         // 409
	// ErrDamaged is an ErrUnreachable that will not pass by itself.
	ErrDamaged = errors.New("the registry's latest version is damaged")
	// ErrUnreachable covers what may pass by itself: a network error, a stall,
	// a 5xx, a 429, and a web page in place of an answer.
	ErrUnreachable = errors.New("the registry is unreachable")
)

var errNotRegistry = errors.New("its answer is not that of a registry")

const maxQuoted = 200 // bytes of a server's text in an error

// A failure is a sentence, with a kind that adds nothing to its text.
type failure struct {
	text       string
	kind       error
	cause      error
	status     int
	retryAfter *backoff.RetryAfterError
}

func (f *failure) Error() string { return f.text }

func (f *failure) Is(target error) bool { return errors.Is(f.kind, target) }

func (f *failure) Unwrap() error {
	if f.retryAfter != nil {
		return f.retryAfter
	}
	return f.cause
}

func (c *Client) unreachable(cause error) error {
	// net/http quotes a malformed response in its errors.
	text := fmt.Sprintf("cannot reach the registry %s: %s", c, c.excerpt(cause.Error()))
	f := &failure{text: text, kind: ErrUnreachable, cause: cause}
	if errors.As(cause, new(x509.UnknownAuthorityError)) {
		return message.WithHint(f, "if the registry has a private CA, set SSL_CERT_FILE to the absolute path of its certificate")
	}
	return message.WithHint(f, "check the network and the address, which comes from --registry, ENVO_REGISTRY or ~/.config/envo/config.json")
}

func (c *Client) statusError(response *http.Response, action string) error {
	status := response.StatusCode
	answer := strings.TrimSpace(fmt.Sprint(status, " ", http.StatusText(status)))
	if reason := c.excerpt(readReason(response.Body)); reason != "" {
		answer += ": " + reason
	}
	f := &failure{status: status, text: fmt.Sprintf("the registry %s would not %s (%s)", c, action, answer)}
	switch {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		f.kind = ErrRefused
		switch {
		case c.settings.Token == "":
			return message.WithHint(f, "no token is set: put one in ENVO_TOKEN")
		case status == http.StatusUnauthorized:
			return message.WithHint(f, "the token may be mistyped, expired or revoked: put a new one in ENVO_TOKEN")
		}
		return message.WithHint(f, "`envofs whoami` shows what the token may do")
	case status == http.StatusNotFound:
		f.kind = ErrNotFound
		return message.WithHint(f, "check the name and the registry's address; `envofs push` publishes a pack")
	case status == http.StatusConflict:
		f.kind = ErrOvertaken
		return message.WithHint(f, "push again")
	case status == http.StatusRequestEntityTooLarge:
		f.kind = ErrTooLarge
		return message.WithHint(f, "leave large files out of the skills, or use a registry with a higher limit "+
			"(envo's hosted one takes 4 MiB; `envofs-registry serve --max-size` sets your own)")
	case status >= 500 && response.Header.Get(DamagedHeader) != "":
		f.kind = errors.Join(ErrDamaged, ErrUnreachable)
		return message.WithHint(f, "push to it again; `envofs push --force` does so even where no earlier version can be read")
	case status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout:
		f.kind = ErrUnreachable
		if wait := retryAfter(response.Header); wait > 0 {
			f.retryAfter = &backoff.RetryAfterError{Duration: wait}
			return message.WithHint(f, "try again in %s", wait.Round(time.Second))
		}
		return message.WithHint(f, "try again later")
	}
	return f
}

// retryAfter reads either form of the header: seconds, or a date.
func retryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if date, err := http.ParseTime(value); err == nil {
		return min(time.Until(date), 24*time.Hour)
	}
	seconds, _ := strconv.ParseUint(value, 10, 16) // 0 if malformed, 18 hours at most
	return time.Duration(seconds) * time.Second
}

// readReason returns the words in the body of an error response.
func readReason(body io.Reader) string {
	text, _ := io.ReadAll(io.LimitReader(body, maxAnswer))
	var fields struct{ Error, Message string }
	switch {
	case isMarkup(text):
		return ""
	case json.Unmarshal(text, &fields) == nil:
		return cmp.Or(fields.Message, fields.Error)
	}
	return string(text)
}

func isMarkup(start []byte) bool { return bytes.HasPrefix(bytes.TrimSpace(start), []byte("<")) }

// excerpt makes a server's text fit for a message: short, inert on a terminal,
// and without the token, which some servers echo.
func (c *Client) excerpt(text string) string {
	if c.settings.Token != "" {
		text = strings.ReplaceAll(text, c.settings.Token, "[token]")
	}
	text = strings.TrimSpace(text)
	if len(text) > maxQuoted {
		text = strings.ToValidUTF8(text[:maxQuoted], "") + "…"
	}
	return message.ForTerminal(text)
}
