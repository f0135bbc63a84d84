package server

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/view"
)

// A Recipe is how `envofs up` attached a workdir. The journal keeps it, so that
// the workdir can be brought back after a mishap. It holds no key and no token.
type Recipe struct {
	// Pack is the version that was mounted, as in "acme/dev v3".
	Pack string `json:"pack"`

	Source    string    `json:"source"`
	Ref       string    `json:"ref,omitempty"`
	Registry  string    `json:"registry,omitempty"`
	KeyFile   string    `json:"keyFile,omitempty"`
	Harnesses []string  `json:"harnesses,omitempty"`
	Secrets   view.Mode `json:"secrets,omitempty"`
	Watch     string    `json:"watch,omitempty"`
	AllowUIDs []uint32  `json:"allowUids,omitempty"`
	Require   []string  `json:"require,omitempty"`
	// FromProject is set if a project file gave the source, which it may have changed since.
	FromProject bool `json:"fromProject,omitempty"`
}

// note returns the recipe as the journal keeps it, or nil if only runs use the workdir.
func (s *Server) note() json.RawMessage {
	up, now := s.users().up(), s.pack.state()
	if up == nil {
		return nil
	}
	recipe := Recipe{
		Pack: now.pack.Manifest.String(), Source: message.ToUTF8(now.spec.Arg()), Ref: now.spec.Options().Ref, Registry: now.spec.Options().Registry,
		KeyFile: message.ToUTF8(up.keyFile), Harnesses: up.harnesses, Secrets: up.secrets, Watch: interval(up.watch), AllowUIDs: s.request.AllowUIDs,
		Require: now.spec.Require, FromProject: up.fromProject,
	}
	text, _ := json.Marshal(recipe) // strings and numbers cannot fail
	return text
}

func interval(watch time.Duration) string {
	if watch == 0 {
		return ""
	}
	return watch.String()
}

// ReadRecipe decodes a note from the journal. It returns nil if there is none.
func ReadRecipe(note json.RawMessage) *Recipe {
	var recipe Recipe
	if json.Unmarshal(note, &recipe) != nil || recipe.Source == "" {
		return nil
	}
	recipe.Source, recipe.KeyFile = message.FromUTF8(recipe.Source), message.FromUTF8(recipe.KeyFile)
	return &recipe
}

// Command returns the `envofs up` that the recipe stands for.
func (r Recipe) Command() string {
	words := []string{"envofs", "up", message.ForShell(r.Source)}
	add := func(flag, value string) {
		if value != "" {
			words = append(words, flag+message.ForShell(value))
		}
	}
	add("--ref ", r.Ref)
	add("--registry ", r.Registry)
	add("--key-file ", r.KeyFile)
	add("--harness ", strings.Join(r.Harnesses, ","))
	add("--secrets ", string(r.Secrets))
	add("--watch=", r.Watch)
	for _, uid := range r.AllowUIDs {
		add("--allow-uid ", fmt.Sprint(uid))
	}
	return strings.Join(words, " ")
}
