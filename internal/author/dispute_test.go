package author

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/pack"
	"github.com/envofs/envofs/pack/members"
)

// A crew is a team with members, who do things at random. Ann removes Bob, who goes on.
// Nobody ever chooses to keep a disputed change.
type crew struct {
	*team
	random *rand.Rand
	keys   map[string]*crypto.Key
	// bobIsOut is set once Ann has removed him, whoever knows of that.
	bobIsOut bool
	steps    []string
}

const lateValue = "by-bob-after-his-removal"

var dropping = Rulings{Members: KeepDisputed, Changes: DropDisputed}

func (c *crew) be(name string) {
	c.at(name)
	c.key = c.keys[name]
}

func (c *crew) side() pack.Side { return []pack.Side{pack.Ours, pack.Theirs}[c.random.IntN(2)] }

func (c *crew) stored() source.Spec {
	spec := source.InStore(ref)
	if versions, _ := source.LocalStore().Versions(ref); len(versions.Numbers) > 0 {
		spec.Number = versions.Numbers[c.random.IntN(len(versions.Numbers))]
	}
	return spec
}

func (c *crew) changeMembers(change MemberChange) error {
	job := c.job(Changes{})
	job.MemberChange, job.Disputed, job.Prefer = &change, dropping, c.side()
	_, err := job.Run(c.t.Context())
	return err
}

func (c *crew) publish(force bool) error {
	push := c.push()
	push.Force, push.Disputed, push.Prefer = force, dropping, c.side()
	_, err := push.Run(c.t.Context())
	return err
}

// act does one thing. That it is refused is no fault.
func (c *crew) act(name string) {
	c.be(name)
	value := fmt.Sprint("value-", len(c.steps))
	if name == "bob" && c.bobIsOut {
		value = lateValue + value
	}
	variable := string(rune('A' + c.random.IntN(4)))
	job, what := c.job(setting(variable, value)), "sets "+variable
	job.Disputed, job.Prefer = dropping, c.side()
	if c.random.IntN(3) == 0 {
		job.Registry, what = nil, "offline, "+what
	}
	var err error
	switch n := c.random.IntN(20); {
	case n < 6:
		job, what, err = nil, "pushes", c.publish(false)
	case n < 8 || name == "bob" && n < 11:
		job, what, err = nil, "forces", c.publish(true)
	case n == 8:
		job, what, err = nil, "rekeys", c.changeMembers(MemberChange{})
	case n == 9 && c.bobIsOut:
		job, what, err = nil, "removes bob", c.changeMembers(MemberChange{Remove: "bob"})
	case n == 10 || n == 11:
		version := c.stored()
		job.Changes, job.Secrets = Changes{}, []SecretsChoice{OldSecrets, CurrentSecrets}[n-10]
		what, err = fmt.Sprint("rolls back to ", version.Number, " with choice ", job.Secrets), job.RollBackTo(c.t.Context(), version)
	case n == 12:
		version := c.stored()
		job.Changes, what = Changes{}, fmt.Sprint("copies from ", version.Number)
		job.Changes.From, err = OpenCopy(c.t.Context(), version, c.key, nil)
	}
	if job != nil && err == nil {
		_, err = job.Run(c.t.Context())
	}
	newest, _ := source.LocalStore().Versions(ref)
	c.steps = append(c.steps, fmt.Sprintf("%s %s (store at v%d): %v", name, what, newest.Highest, err))
}

// checkAnnGets fails if Ann's machine would use a late change of Bob's.
func (c *crew) checkAnnGets(spec source.Spec) error {
	loader := source.Loader{Spec: spec, Key: c.key}
	if _, err := loader.Load(c.t.Context()); err != nil {
		return err
	}
	for _, v := range loader.Pack.Env.Vars {
		if value, _ := io.ReadAll(v.Value.Reader()); strings.HasPrefix(string(value), lateValue) {
			c.t.Fatalf("%v gives Ann %s=%s after:\n%s", spec, v.Name, value, strings.Join(c.steps, "\n"))
		}
	}
	return nil
}

func TestNoOrderOfEventsGetsARemovedWritersChangeToTheirRemover(t *testing.T) {
	disputes := 0
	for seed := range 2 * modelSeeds() {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			c := crew{team: newTeam(t), random: rand.New(rand.NewPCG(seed, 0)), keys: map[string]*crypto.Key{}}
			names := []string{"ann", "bob", "carol", "dave"}
			for _, name := range names {
				c.keys[name] = crypto.NewKey()
			}
			c.be("ann")
			_, err := c.job(setting("A", "first")).Run(t.Context())
			must(t, err)
			for _, name := range names {
				must(t, c.changeMembers(MemberChange{Add: &members.Member{Name: name, Role: members.Writer, Identity: c.keys[name].Identity()}}))
			}
			must(t, c.publish(false))
			for _, name := range names {
				c.be(name)
				_, err := c.job(setting("FIRST_OF_"+name, "1")).Run(t.Context())
				must(t, err, c.publish(false))
			}
			for range 6 {
				c.act(names[c.random.IntN(len(names))])
			}
			c.be("ann")
			must(t, c.changeMembers(MemberChange{Remove: "bob"}))
			c.bobIsOut, c.steps = true, append(c.steps, "ann removes bob")

			// Ann is seldom there, so that the others stay unaware for a while.
			names = append(names, "bob", "bob", "carol", "carol", "dave", "dave")
			for range 40 {
				c.act(names[c.random.IntN(len(names))])
				c.be("ann")
				for _, spec := range []source.Spec{c.remote(), source.InStore(ref), c.stored()} {
					if errors.Is(c.checkAnnGets(spec), pack.ErrDisputed) {
						disputes++
					}
				}
			}
			// Whatever has happened, Ann can put her own content back.
			push := c.push()
			push.Force, push.Disputed = true, Rulings{Members: KeepDisputed, Changes: KeepDisputed}
			_, err = push.Run(t.Context())
			if err = cmp.Or(err, c.checkAnnGets(c.remote())); err != nil {
				t.Fatalf("Ann cannot mend the registry: %v, after:\n%s", err, strings.Join(c.steps, "\n"))
			}
		})
	}
	if disputes == 0 {
		t.Error("no version was disputed, so the test says nothing")
	}
}
