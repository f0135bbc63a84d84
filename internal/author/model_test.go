package author

import (
	"context"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/pack"
)

// The model knows nothing of how versions are merged. It notes each change that a
// command acknowledged, and which earlier changes that command had before it.
// A version must show every change in its past that no later one has replaced.

// A write is one acknowledged change. An empty value removes the item.
type write struct {
	item  pack.Item
	value string
	past  writes
	step  int
	// byDefault is set if the command did not ask for the value, and only gave up a
	// lost version that had another. Anyone's change may then take its place.
	byDefault bool
}

func (w *write) String() string { return fmt.Sprintf("%q at step %d", w.value, w.step) }

type writes map[*write]bool

func union(sets ...writes) writes {
	all := writes{}
	for _, set := range sets {
		maps.Copy(all, set)
	}
	return all
}

// standing returns the writes of an item that no other in the set came after.
func (set writes) standing(item pack.Item) (standing []*write) {
	for w := range set {
		replaced := false
		for other := range set {
			replaced = replaced || other.item == item && other.past[w]
		}
		if w.item == item && !replaced {
			standing = append(standing, w)
		}
	}
	return standing
}

// hasReplacedTwin reports whether someone else made the same change as w, at the
// same time, and that was replaced in turn.
func (set writes) hasReplacedTwin(w *write) bool {
	standing := set.standing(w.item)
	for twin := range set {
		if twin.item == w.item && twin.value == w.value && !w.past[twin] && !slices.Contains(standing, twin) {
			return true
		}
	}
	return false
}

var modelItems = []pack.Item{
	{Kind: pack.VariableItem, Name: "A"}, {Kind: pack.VariableItem, Name: "B"}, {Kind: pack.VariableItem, Name: "C"},
	{Kind: pack.VariableItem, Name: "D"}, {Kind: pack.VariableItem, Name: "E"}, {Kind: pack.VariableItem, Name: "F"},
	{Kind: pack.SkillItem, Name: "lint"}, {Kind: pack.SkillItem, Name: "deploy"},
	{Kind: pack.RequirementItem, Name: "KEEP"}, {Kind: pack.MarkItem, Name: "KEEP"},
}

type model struct {
	*team
	random *rand.Rand
	known  map[pack.ID]writes
	clocks map[string]time.Duration
	// done counts the commands that succeeded, by kind.
	done  map[string]int
	steps int

	bundle   string
	backup   string // of the registry's store
	oldFile  []byte // an earlier content of the bundle
	everHeld []pack.Version
	readers  []*modelReader
}

type modelReader struct {
	machine string
	spec    source.Spec
	live    *source.Loader // nil for one that starts afresh each time, as `run` does
	saw     writes
}

func (m *model) valueOf(p *pack.Pack, item pack.Item) string {
	var content io.Reader = strings.NewReader("")
	for _, v := range p.Env.Vars {
		if v.Name == item.Name && item.Kind == pack.VariableItem {
			content = v.Value.Reader()
		} else if v.Name == item.Name && item.Kind == pack.MarkItem && v.Mark != pack.Unmarked {
			return fmt.Sprint(v.Mark)
		}
	}
	if item.Kind == pack.RequirementItem && slices.Contains(p.Manifest.RequiredKeys, item.Name) {
		return "required"
	}
	if skill := p.Skill(item.Name); skill != nil {
		files, err := skill.Load()
		must(m.t, err)
		content = files[0].Content.Reader()
	}
	text, _ := io.ReadAll(content)
	return string(text)
}

// look returns what a source holds, from a machine that remembers nothing.
func (m *model) look(spec source.Spec) *pack.Pack {
	defer os.Setenv("HOME", os.Getenv("HOME"))
	must(m.t, os.Setenv("HOME", "/dev/null"))
	offer, _ := source.Open(m.t.Context(), spec, m.key, nil)
	return offer.Pack
}

func (m *model) bundleSpec() source.Spec { return source.InBundle(m.bundle, pack.Ref{}) }

func (m *model) pastOf(packs ...*pack.Pack) writes {
	all := writes{}
	for _, p := range packs {
		if p != nil {
			maps.Copy(all, m.known[p.Version.ID])
		}
	}
	return all
}

// admit checks a version that a command made from past. may says which items the
// command was entitled to set, and notes whether it gave up a lost version.
func (m *model) admit(p *pack.Pack, past writes, notes []string, may func(pack.Item) bool) {
	known := union(past)
	for _, item := range modelItems {
		value, standing := m.valueOf(p, item), past.standing(item)
		shown := func(w *write) bool { return w.value == value }
		lost := func(w *write) bool { return !shown(w) && !w.byDefault && !past.hasReplacedTwin(w) }
		isInherited := slices.ContainsFunc(standing, shown) || value == "" && len(standing) == 0
		switch {
		case isInherited && !slices.ContainsFunc(standing, lost):
		case may(item):
			known[&write{item: item, value: value, past: past, step: m.steps}] = true
		default:
			m.t.Fatalf("step %d: %v has %q for %v, where these changes stand: %v", m.steps, p.Manifest, value, item, standing)
		}
	}
	all := union(known, m.givenUp(p, notes))
	for _, item := range modelItems {
		value := m.valueOf(p, item)
		if slices.ContainsFunc(all.standing(item), func(w *write) bool { return !known[w] }) {
			all[&write{item, value, union(all), m.steps, true}] = true
		}
	}
	m.known[p.Version.ID] = all
}

// withClock runs a command while the time is what the machine's clock says.
func (m *model) withClock(machine string, command func(ctx context.Context)) {
	synctest.Test(m.t, func(t *testing.T) {
		time.Sleep(m.clocks[machine] + time.Duration(m.steps/4)*time.Second) // several versions share a time
		command(t.Context())
	})
}

func (m *model) chance(percent int) bool { return m.random.IntN(100) < percent }

func pick[T any](m *model, choices ...T) T { return choices[m.random.IntN(len(choices))] }

// randomChange returns a change to one item, and the value that it asks for.
func (m *model) randomChange() (c Changes, item pack.Item, value string) {
	item, value = pick(m, modelItems...), fmt.Sprint("v", m.steps)
	names, removes := []string{item.Name}, m.chance(25)
	switch {
	case item.Kind == pack.VariableItem && removes:
		return Changes{Unset: names}, item, ""
	case item.Kind == pack.VariableItem:
		return setting(item.Name, value), item, value
	case item.Kind == pack.SkillItem && removes:
		return Changes{DropSkill: names}, item, ""
	case item.Kind == pack.SkillItem:
		dir := filepath.Join(m.root, "skills", item.Name)
		must(m.t, os.MkdirAll(dir, 0o755), os.WriteFile(dir+"/SKILL.md", []byte(value), 0o644))
		return Changes{Skill: []string{dir}}, item, value
	case item.Kind == pack.MarkItem && removes:
		return Changes{DropPlain: names}, item, fmt.Sprint(pack.MarkedSecret)
	case item.Kind == pack.MarkItem:
		return Changes{Plain: names}, item, fmt.Sprint(pack.MarkedPlain)
	case removes:
		return Changes{DropRequire: names}, item, ""
	}
	return Changes{Require: names}, item, "required"
}

// names reports whether a command's notes name an item as settled by --prefer.
func names(notes []string, item pack.Item) bool {
	return slices.ContainsFunc(notes, func(note string) bool {
		_, settled, _ := strings.Cut(note, " settled ")
		return slices.Contains(strings.Split(settled, ", "), item.String())
	})
}

// givenUp returns the past of the lost versions that p follows, if notes say so.
func (m *model) givenUp(p *pack.Pack, notes []string) writes {
	all := writes{}
	if slices.ContainsFunc(notes, func(note string) bool { return strings.Contains(note, "once had is left behind") }) {
		for _, v := range m.everHeld {
			if p.Version.Includes(v) {
				maps.Copy(all, m.known[v.ID])
			}
		}
	}
	return all
}

func (m *model) randomStored() source.Spec {
	spec := source.InStore(ref)
	if versions, _ := source.LocalStore().Versions(ref); len(versions.Numbers) > 0 {
		spec.Number = pick(m, versions.Numbers...)
	}
	return spec
}

func (m *model) packAt(machine string) {
	changes, item, value := m.randomChange()
	job, kind := m.job(changes), "pack"
	before, published := m.look(source.InStore(ref)), m.look(m.remote())
	if before != nil && m.chance(40) {
		job.Registry, published = nil, nil
	}
	past := m.pastOf(before, published)
	if m.chance(30) {
		job.Bundle, past = m.bundle, union(past, m.pastOf(m.look(m.bundleSpec())))
		kind = "bundle"
	}
	if m.chance(30) {
		job.Prefer = pick(m, pack.Ours, pack.Theirs)
	}
	if before != nil && m.chance(10) {
		job.Changes, job.Restore, job.Secrets, kind = Changes{}, m.look(m.randomStored()), OldSecrets, "rollback"
	}
	var result *Result
	var err error
	m.withClock(machine, func(ctx context.Context) { result, err = job.Run(ctx) })
	p := m.look(source.InStore(ref))
	if err != nil {
		if p != nil && (before == nil || p.Version.ID != before.Version.ID) {
			m.t.Fatalf("step %d: a failed pack made a version: %v", m.steps, err)
		}
		return
	}
	m.done[kind]++
	m.t.Logf("step %d: %s at %s made v%d from %v and %v: %v %q", m.steps, kind, machine, result.PackVersion, result.Base, result.Merged, result.Changes, result.Notes)
	if len(result.Merged) > 0 {
		m.done["merge in "+kind]++
	}
	if job.Restore != nil && len(pack.Diff(job.Restore, p)) > 0 || job.Restore == nil && m.valueOf(p, item) != value {
		m.t.Fatalf("step %d: %v lacks what %s was asked for", m.steps, p.Manifest, kind)
	}
	if job.Bundle != "" && m.look(m.bundleSpec()).Version.ID != p.Version.ID {
		m.t.Fatalf("step %d: the bundle lacks %v", m.steps, p.Manifest)
	}
	m.admit(p, past, result.Notes, func(i pack.Item) bool {
		return job.Restore != nil || i == item || names(result.Notes, i)
	})
}

func (m *model) pushFrom(machine string, push *Push) error {
	ours, theirs := m.look(push.Source), m.look(m.remote())
	var receipt *Receipt
	var err error
	m.withClock(machine, func(ctx context.Context) { receipt, err = push.Run(ctx) })
	p := m.look(m.remote())
	if err != nil {
		if p.Version.ID != theirs.Version.ID {
			m.t.Fatalf("step %d: a failed push changed the registry: %v", m.steps, err)
		}
		return err
	}
	m.done[string(receipt.Outcome)]++
	m.t.Logf("step %d: v%d at %s is %s as v%d: %v %q", m.steps, receipt.SourceVersion, machine, receipt.Outcome, receipt.PackVersion, receipt.Changes, receipt.Notes)
	past := m.pastOf(ours, theirs)
	if known, exists := m.known[p.Version.ID]; exists {
		if len(union(known, past)) != len(known) {
			m.t.Fatalf("step %d: the outcome is %s, and %v lacks a change", m.steps, receipt.Outcome, p.Manifest)
		}
	} else {
		if push.Force && len(pack.Diff(ours, p)) > 0 {
			m.t.Fatalf("step %d: --force did not publish its content", m.steps)
		}
		m.admit(p, past, receipt.Notes, func(i pack.Item) bool {
			return push.Force && slices.Contains(itemsOf(receipt.Changes), i) || names(receipt.Notes, i)
		})
	}
	m.everHeld = append(m.everHeld, p.Version)
	return nil
}

func (m *model) read(r *modelReader) error {
	m.at(r.machine)
	loader := r.live
	if loader == nil {
		loader = &source.Loader{Spec: r.spec, Key: m.key}
	}
	if _, err := loader.Load(m.t.Context()); err != nil {
		if strings.Contains(err.Error(), "it holds") {
			m.done["refusal"]++
		}
		return err
	}
	now := m.pastOf(loader.Pack)
	if len(union(now, r.saw)) != len(now) {
		m.t.Fatalf("step %d: %s went back to %v", m.steps, r.machine, loader.Pack.Manifest)
	}
	r.saw = now
	return nil
}

// turnBack backs up the registry and the bundle, or restores one of them.
func (m *model) turnBack() {
	live := m.registryDir() + "/packs"
	switch {
	case m.backup == "" || m.chance(40):
		m.backup = filepath.Join(m.root, fmt.Sprint("backup-", m.steps))
		must(m.t, os.CopyFS(m.backup, os.DirFS(live)))
		m.oldFile, _ = os.ReadFile(m.bundle)
	case m.chance(70):
		must(m.t, os.RemoveAll(live), os.CopyFS(live, os.DirFS(m.backup)))
		m.startRegistry()
		m.done["restore"]++
	default:
		must(m.t, os.WriteFile(m.bundle, m.oldFile, 0o644))
	}
}

func modelSeeds() uint64 {
	if testing.Short() {
		return 2
	}
	if more, err := strconv.ParseUint(os.Getenv("MODEL_SEEDS"), 10, 64); err == nil {
		return more
	}
	return 4
}

func TestNoAcknowledgedChangeIsLostAndNoReaderGoesBack(t *testing.T) {
	done := map[string]int{}
	for seed := range modelSeeds() {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := &model{team: newTeam(t), random: rand.New(rand.NewPCG(seed, 12)), known: map[pack.ID]writes{}, done: done}
			m.play()
		})
	}
	t.Log(done)
	for _, kind := range []string{"pack", "merge in pack", "bundle", "merge in bundle", "rollback", "pushed", "merged", "forced", "restore", "refusal"} {
		if done[kind] == 0 {
			t.Errorf("no step was a %s, so the test says nothing of that", kind)
		}
	}
}

func (m *model) play() {
	authors := []string{"ann", "bob", "cy", "di"}
	m.clocks = map[string]time.Duration{"ann": 400 * time.Hour, "bob": time.Hour, "cy": 0, "di": 0}
	m.bundle = filepath.Join(m.root, "team.envopack")
	m.at("ann")
	first := m.job(setting("KEEP", "kept"))
	first.Bundle = m.bundle
	_, err := first.Run(m.t.Context())
	must(m.t, err)
	m.known[m.look(m.bundleSpec()).Version.ID] = writes{}
	must(m.t, m.pushFrom("ann", m.push()))
	for i, spec := range []source.Spec{m.remote(), m.bundleSpec()} {
		m.readers = append(m.readers, &modelReader{machine: fmt.Sprint("run-", i), spec: spec},
			&modelReader{machine: fmt.Sprint("mount-", i), spec: spec, live: &source.Loader{Spec: spec, Key: m.key}})
	}

	for m.steps = 1; m.steps <= 120; m.steps++ {
		machine := pick(m, authors...)
		m.at(machine)
		switch n := m.random.IntN(100); {
		case n < 50:
			m.packAt(machine)
		case n < 88:
			push := m.push()
			if m.chance(20) {
				push.Source = m.randomStored()
			}
			push.Force = m.chance(15)
			if !push.Force && m.chance(40) {
				push.Prefer = pick(m, pack.Ours, pack.Theirs)
			}
			_ = m.pushFrom(machine, push) // it may stop, if it changes nothing
		case n < 98:
			m.turnBack()
		default:
			_, _ = source.LocalStore().Prune(m.t.Context(), []pack.Ref{ref}, 1, true) // fails if there is no store yet
		}
		for _, reader := range m.readers {
			if m.chance(10) {
				must(m.t, os.RemoveAll(filepath.Join(m.root, reader.machine, ".cache")))
			}
			if m.chance(50) {
				_ = m.read(reader) // it may refuse
			}
		}
	}

	// Once everyone has pushed, no reader of the registry is locked out.
	for _, machine := range authors {
		m.at(machine)
		push := m.push()
		push.Prefer = pack.Theirs
		if err := m.pushFrom(machine, push); err != nil && strings.Contains(err.Error(), "no longer has") {
			push.Prefer, push.Force = "", true
			must(m.t, m.pushFrom(machine, push))
		}
	}
	must(m.t, m.read(m.readers[0]), m.read(m.readers[1]))
}
