package agent

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/envofs/envofs/internal/testenv"
)

// A Model is a loopback server that speaks Anthropic's Messages API and
// OpenAI's Responses API. It plays one turn at a time and records every request.
type Model struct {
	URL string

	mux   *http.ServeMux
	proxy *testenv.Proxy

	mu       sync.Mutex
	requests []Request
	rejected map[string]bool
	cli      *CLI
	script   []Step
	outputs  []string
	played   func()
	first    int // the index in requests at which the turn began
}

// NewModel starts a model that stops with the test.
func NewModel(t testing.TB) *Model {
	t.Helper()
	m := &Model{mux: http.NewServeMux(), rejected: map[string]bool{}, played: func() {}}
	m.mux.HandleFunc("/", m.serveAPI)
	m.proxy = testenv.NewProxy(t, http.HandlerFunc(m.record))
	server := httptest.NewServer(http.HandlerFunc(m.record))
	t.Cleanup(server.Close)
	m.URL = server.URL
	return m
}

// Handle adds a handler, such as an OAuth issuer, under an [http.ServeMux]
// pattern. Its requests are recorded too.
func (m *Model) Handle(pattern string, handler http.Handler) { m.mux.Handle(pattern, handler) }

// Reject makes the model answer 401 to a token from now on.
func (m *Model) Reject(token string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.rejected[token] = true
}

// Requests returns all that the model has received, in and between turns.
func (m *Model) Requests() []Request {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

// ProxyEnv returns the variables that send a program's HTTPS requests for the
// providers' own hosts to the model. Every agent gets them.
func (m *Model) ProxyEnv() []string { return m.proxy.Env() }

// begin starts a turn. The channel closes once the agent has answered the whole script.
func (m *Model) begin(cli *CLI, script []Step) <-chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.cli, m.script, m.outputs, m.first = cli, slices.Clone(script), nil, len(m.requests)
	played := make(chan struct{})
	m.played = sync.OnceFunc(func() { close(played) })
	return played
}

func (m *Model) end() Result {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.script = nil
	return Result{Requests: slices.Clone(m.requests[m.first:]), Outputs: m.outputs}
}

func (m *Model) record(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	m.mu.Lock()
	m.requests = append(m.requests, Request{Method: r.Method, Host: r.Host, Path: r.URL.Path, Header: r.Header, Body: body})
	m.mu.Unlock()
	r.Body = io.NopCloser(bytes.NewReader(body))
	m.mux.ServeHTTP(w, r)
}

func (m *Model) serveAPI(w http.ResponseWriter, r *http.Request) {
	request := Request{Method: r.Method, Path: r.URL.Path, Header: r.Header}
	if !request.IsPrompt() {
		http.NotFound(w, r)
		return
	}
	if m.rejects(request.Token()) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusUnauthorized)
		_, _ = io.WriteString(w, `{"type":"error","error":{"type":"authentication_error","message":"token expired"}}`)
		return
	}
	var conversation object
	if err := json.NewDecoder(r.Body).Decode(&conversation); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	id, next := m.next(conversation)
	if strings.HasSuffix(r.URL.Path, "/messages") {
		stream(w, messagesEvents(id, next))
	} else {
		stream(w, responsesEvents(id, next))
	}
}

func (m *Model) rejects(token string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.rejected[token]
}

// next returns the script's next call, or nil to end the turn. Its place comes
// from the results in the conversation, so a retried request gets the same answer.
func (m *Model) next(conversation object) (id string, next *request) {
	outputs := toolOutputs(conversation)
	id = fmt.Sprintf("call_%d", len(outputs))
	// A request with no tools is an aside, such as for a title.
	if tools, _ := conversation["tools"].([]any); len(tools) == 0 {
		return id, nil
	}

	m.mu.Lock()
	m.outputs = outputs
	if len(outputs) >= len(m.script) {
		m.played()
		m.mu.Unlock()
		return id, nil
	}
	cli, step := m.cli, m.script[len(outputs)]
	m.script[len(outputs)].before = nil
	m.mu.Unlock()

	if step.before != nil {
		step.before()
	}
	return id, &request{step.call(cli, text(conversation)), step.more}
}

// A Request is one that the model received.
type Request struct {
	Method, Host, Path string
	Header             http.Header
	Body               []byte
}

// IsPrompt reports whether the request asks the model for an answer.
func (r Request) IsPrompt() bool {
	return r.Method == http.MethodPost && (strings.HasSuffix(r.Path, "/messages") || strings.HasSuffix(r.Path, "/responses"))
}

// Token returns the request's bearer token or API key.
func (r Request) Token() string {
	if token, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); ok {
		return token
	}
	return r.Header.Get("X-Api-Key")
}

// Contains reports whether s is in a header, the body, or a string of a JSON body.
func (r Request) Contains(s string) bool {
	var decoded any
	_ = json.Unmarshal(r.Body, &decoded) // Other bodies are searched as they are.
	return strings.Contains(fmt.Sprint(r.Header)+string(r.Body)+text(decoded), s)
}

// text joins all the strings of a decoded JSON value, one to a line.
func text(value any) string {
	var lines []string
	walk(value, func(v any) {
		if s, ok := v.(string); ok {
			lines = append(lines, s)
		}
	})
	return strings.Join(lines, "\n")
}

// walk visits a decoded JSON value and everything in it.
func walk(value any, visit func(any)) {
	visit(value)
	switch value := value.(type) {
	case []any:
		for _, element := range value {
			walk(element, visit)
		}
	case object:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			walk(value[key], visit)
		}
	}
}
