package main

import (
	"cmp"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/pack"
)

// A workload is a pack to measure with. It is generated from a fixed seed, or
// read from a directory of skills.
type workload struct {
	name    string
	files   int
	bytes   int // of those files together
	bigFile int // the size of one more file
	perDir  int
	secrets int
	from    string
	rounds  int

	// How many times faster than envo a bundle, a pack directory and a registry should be.
	readyTarget, dirTarget, registryTarget float64

	bundle, dir string // once it is built
}

func workloads(realSkills string) []*workload {
	all := []*workload{
		{name: "small", files: 250, bytes: 1_680_000, rounds: 21, readyTarget: 10, dirTarget: 8, registryTarget: 8},
		{name: "medium", files: 400, bytes: 10_660_000, rounds: 21, readyTarget: 10, dirTarget: 8, registryTarget: 8},
		{name: "large", files: 10_000, bytes: 59_400_000, bigFile: 32 << 20, rounds: 5, readyTarget: 25, dirTarget: 8},
		// Nothing was tuned to these.
		{name: "wide", files: 50_000, bytes: 25_000_000, perDir: 50_000, rounds: 3},
		{name: "many", files: 100_000, bytes: 100_000_000, rounds: 3},
		{name: "secrets", files: 10, bytes: 20_000, secrets: 2000, rounds: 11},
		{name: "tenfold", files: 10, bytes: 20_000, secrets: 20_000, rounds: 5},
		{name: "huge", files: 1, bytes: 100, bigFile: 500 << 20, rounds: 3},
	}
	if realSkills != "" {
		all = append(all, &workload{name: "real", from: realSkills, rounds: 11})
	}
	return all
}

// named returns those of the chosen workloads that have these names, built.
func (l *lab) named(names ...string) []*workload {
	chosen := slices.DeleteFunc(slices.Clone(l.workloads), func(w *workload) bool { return names != nil && !slices.Contains(names, w.name) })
	for _, w := range chosen {
		if w.bundle == "" {
			w.dir = l.newDir()
			p := must(w.draft().Build(l.key))
			check(p.WriteDir(w.dir))
			w.bundle = l.writeBundle(p)
		}
	}
	return chosen
}

func (l *lab) writeBundle(p *pack.Pack) string {
	path := filepath.Join(l.newDir(), "bench.envopack")
	check(os.WriteFile(path, must(io.ReadAll(must(p.SealBundle(l.key, pack.Ref{})))), 0o644))
	return path
}

func (w *workload) bundleMiB() float64 { return float64(must(os.Stat(w.bundle)).Size()) / (1 << 20) }

func (w *workload) draft() pack.Draft {
	random := rand.New(rand.NewPCG(1, uint64(w.files)))
	d := pack.Draft{Manifest: pack.Manifest{Project: "bench", Environment: w.name, PackVersion: 1, Harness: "claude-code"}}
	for i := range cmp.Or(w.secrets, 20) {
		d.Vars = append(d.Vars, pack.Var{Name: fmt.Sprint("SECRET_", i), Value: crypto.Seal(secretValue(random))})
	}
	addSkill := func(name string) {
		d.Manifest.Skills = slices.Compact(append(d.Manifest.Skills, pack.Skill{Name: name, Kind: pack.Bundled}))
	}
	if w.from != "" {
		for _, path := range must(filepath.Glob(w.from + "/*/SKILL.md")) {
			name := filepath.Base(filepath.Dir(path))
			addSkill(name)
			d.SkillFiles = append(d.SkillFiles, must(pack.ReadSkill(filepath.Dir(path), name, nil)).Files...)
		}
		return d
	}
	// Sizes are spread as those of real files are: most small, a few large.
	weights, total := make([]float64, w.files), 0.0
	for i := range weights {
		weights[i] = random.ExpFloat64()
		total += weights[i]
	}
	const skills = 20
	perDir := cmp.Or(w.perDir, 10)
	for i, weight := range weights {
		dir := i / perDir
		name := fmt.Sprint("skill-", dir*skills/(w.files/perDir+1))
		addSkill(name)
		content := crypto.Seal(prose(random, int(float64(w.bytes)*weight/total)))
		d.SkillFiles = append(d.SkillFiles, pack.File{Path: fmt.Sprintf("skills/%s/part-%d/file-%d.md", name, dir, i), Content: content})
	}
	if w.bigFile > 0 {
		d.SkillFiles = append(d.SkillFiles, pack.File{Path: "skills/skill-0/big.txt", Content: crypto.Seal(prose(random, w.bigFile))})
	}
	return d
}

func secretValue(random *rand.Rand) []byte {
	return fmt.Appendf(nil, "key-%016x%016x", random.Uint64(), random.Uint64())
}

func prose(random *rand.Rand, size int) []byte {
	words := []string{"the ", "agent ", "reads ", "a ", "file, ", "then ", "runs ", "its ", "tests ", "in ", "2.5s ", "key-value ", "config/app.json ", "again.\n"}
	text := make([]byte, 0, size+16)
	for len(text) < size {
		text = append(text, words[random.IntN(len(words))]...)
	}
	return text[:size]
}
