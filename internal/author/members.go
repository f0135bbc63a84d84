package author

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/registry"
	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/pack"
	"github.com/envofs/envofs/pack/members"
)

// A MemberChange is what `members add` or `members remove` asks for. The zero one
// is a `rekey`.
type MemberChange struct {
	Add *members.Member
	// Founder is the caller's name, for the Add that gives an environment its first members.
	Founder string

	Remove string
	// NoRotation says that the removed key stays with people who are still members.
	NoRotation bool
}

// String is the message of a version that has no other.
func (c MemberChange) String() string {
	switch {
	case c.Add != nil:
		return fmt.Sprintf("add the %s %s", c.Add.Role, c.Add.Name)
	case c.Remove != "":
		return "remove " + c.Remove
	}
	return "change the key"
}

// A MembersResult tells what a MemberChange made.
type MembersResult struct {
	Roll
	Dir    string `json:"dir"`
	Bundle string `json:"bundle,omitempty"`
	// Changes are all the differences from the version that it was made from.
	Changes []pack.Difference `json:"changes"`
	Notes   []string          `json:"notes,omitempty"`
}

// Members describes the result of a job with a MemberChange.
func (r *Result) Members(key *crypto.Key) (*MembersResult, error) {
	roll, err := DescribeMembers(r.pack, key)
	return &MembersResult{roll, r.Dir, r.Bundle, diffWithMembers(r.Base.pack, r.pack), r.Notes}, err
}

// changeMembers gives s the list of the next version.
func (j *Job) changeMembers(s *signing) (err error) {
	c := j.MemberChange
	j.Message = cmp.Or(j.Message, c.String())
	switch {
	case len(s.sources) == 0:
		return message.WithHint(fmt.Errorf("there is no version of %v to start from", j.Ref),
			"name its registry with --registry or its file with --bundle, or make one with `envofs pack %v --from-env FILE`", j.Ref)
	case s.list == nil && c.Add == nil:
		return errNoMembers(j.Ref)
	case s.list == nil:
		s.list, err = j.found(s.shared)
	case c.Add != nil:
		s.list, err = s.list.Add(*c.Add, s.keys)
	case c.Remove != "":
		err = j.remove(s)
	default:
		s.list, err = s.list.Rekey(s.keys)
	}
	return err
}

func errNoMembers(ref pack.Ref) error {
	return message.WithHint(fmt.Errorf("%v has one shared key, and no members", ref),
		"`envofs members add %v ID --name NAME` gives it its first, and a key of its own", ref)
}

// found makes the first list, of the caller and the member that they add.
func (j *Job) found(shared *crypto.Key) (*members.List, error) {
	first := *j.MemberChange.Add
	isCaller := first.Identity == j.Key.Identity()
	name := cmp.Or(j.MemberChange.Founder, members.NameFrom(authorName()))
	switch {
	case isCaller && first.Role != members.Writer:
		return nil, message.WithHint(errors.New("that is the identity of your own key, and you will be a writer"),
			"someone who shares your key gets one of their own from `envofs keygen --rotate`; to add just yourself, give `--role writer`")
	case isCaller:
		name = first.Name
	case members.SameName(name, first.Name):
		return nil, message.WithHint(fmt.Errorf("you would be a member named %s too", name), "give yourself another name with --as")
	}
	list, err := members.Found(j.Ref.String(), name, j.Key, shared)
	if err != nil {
		return nil, err
	}
	j.note("%v now has a key of its own, and only members open it from this version on; you are the writer %s, as is anyone who has your key", j.Ref, name)
	if isCaller {
		return list, nil
	}
	return list.Add(first, j.Key.Keys())
}

// A Roll describes the members of one version.
type Roll struct {
	Ref         string       `json:"ref"`
	PackVersion int          `json:"packVersion"`
	SignedBy    string       `json:"signedBy"`
	Trust       string       `json:"trust"`
	Members     []RollMember `json:"members"`
	// Rotate has what a former member could read and has not changed since.
	Rotate pack.Rotation `json:"rotate"`
}

// A RollMember is a member, as one of them sees the list.
type RollMember struct {
	members.Member
	AddedBy string `json:"addedBy"`
	You     bool   `json:"you"`
}

func memberNames(p *pack.Pack) []string {
	if p.Members == nil {
		return nil
	}
	return namesOf(p.Members.Members)
}

// DescribeMembers fails for a pack with a shared key.
func DescribeMembers(p *pack.Pack, key *crypto.Key) (Roll, error) {
	if p.Members == nil {
		return Roll{}, errNoMembers(p.Manifest.Ref())
	}
	rotation, err := p.Rotation()
	roll := Roll{Ref: p.Members.Environment, PackVersion: p.Manifest.PackVersion, SignedBy: p.Signer.Name, Trust: p.Trust(), Rotate: rotation}
	own := map[crypto.Identity]bool{}
	for _, key := range key.Keys() {
		own[key.Identity()] = true
	}
	for _, m := range p.Members.Members {
		roll.Members = append(roll.Members, RollMember{m, p.Members.AddedBy(m), own[m.Identity]})
	}
	return roll, err
}

// OpenLatest returns the version of a source. For a registry it returns the local
// store's instead, if that is a later one with members that is not pushed yet.
func OpenLatest(ctx context.Context, spec source.Spec, key *crypto.Key, progress source.Progress) (offer *source.Offer, unpushed bool, err error) {
	published, err := source.Open(ctx, spec, key, progress)
	awaitsPush := errors.Is(err, source.ErrUntrusted) || errors.Is(err, registry.ErrNotFound)
	if !spec.InRegistry() || err != nil && !awaitsPush {
		return published, false, err
	}
	local := source.InStore(spec.Ref)
	local.Trust = spec.Trust
	stored, _ := source.Open(ctx, local, key, nil)
	if stored.Pack == nil || stored.Pack.Members == nil || err == nil && published.Pack.Meets(stored.Pack.Trust()) {
		return published, false, err
	}
	return stored, true, nil
}
