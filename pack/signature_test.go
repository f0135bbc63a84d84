package pack

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/testenv"
	"github.com/envofs/envofs/pack/members"
)

// signedWithSkill returns a pack whose one member has testKey, with these files in a skill.
func signedWithSkill(list *members.List, contents ...string) *Pack {
	d := draft()
	d.Manifest.Skills = []Skill{{"s", Bundled}}
	for i, content := range contents {
		d.SkillFiles = append(d.SkillFiles, File{Path: "skills/s/" + string(rune('a'+i)), Content: sealed(content)})
	}
	return must(must(d.Build(must(list.Unlock(testKey.Keys())))).Signed(list, testKey, nil, nil))
}

func soleMember() *members.List {
	return must(members.Found(draft().Manifest.Ref().String(), "ann", testKey, testKey))
}

// A reader has the key that seals the store's skills, and can so replace any part of one.
func TestSkillThatIsLoadedLaterIsCheckedAgainstTheSignature(t *testing.T) {
	list, long := soleMember(), string(bytes.Repeat([]byte("x"), 2*pieceSize))
	genuine := signedWithSkill(list, "good", "", long+"good")
	key := genuine.Key()
	name := genuine.Skill("s").SealedName(key)
	for forgery, c := range map[string]struct {
		contents  []string
		keepIndex bool
	}{
		"none":                   {[]string{"good", "", long + "good"}, false},
		"the index and a file":   {[]string{"evil", "", long + "good"}, false},
		"one more file":          {[]string{"good", "", long + "good", ""}, false},
		"a file alone":           {[]string{"evil", "", long + "good"}, true},
		"the end of a long file": {[]string{"good", "", long + "evil"}, true},
	} {
		forged := signedWithSkill(list, c.contents...).Skill("s")
		if c.keepIndex {
			forged.index = genuine.Skill("s").index
		}
		forged.digest = genuine.Skill("s").Digest() // which gives it the genuine one's name
		var file bytes.Buffer
		check(forged.WriteSealed(&file, key))
		root := t.TempDir()
		write(filepath.Join(root, SkillsDir, name), file.String())
		write(filepath.Join(root, "v1", SealedFile), string(genuine.Sealed()))
		open := func() *Pack { return must(OpenDir(root+"/v1", testKey)) }

		_, loadErr := open().Skill("s").Load()
		_, bundleErr := open().SealBundle(key, Ref{})
		isIntact := genuine.SealedIn(filepath.Join(root, SkillsDir), genuine.Skill("s"))
		if forgery == "none" {
			check(errors.Join(loadErr, bundleErr))
		} else if !errors.Is(loadErr, errAlteredSkill) || !errors.Is(bundleErr, errAlteredSkill) {
			t.Errorf("%s: loading gave %v, and bundling %v", forgery, loadErr, bundleErr)
		}
		if isIntact != (forgery == "none") {
			t.Errorf("%s: a writer finds it intact: %v", forgery, isIntact)
		}
	}
}

func TestSignatureCoversAFileThatThisEnvofsDoesNotKnow(t *testing.T) {
	dir := written(t, signedWithSkill(soleMember(), "text"))
	check(os.Mkdir(dir+"/skills/s/planted", 0o755))
	if files := must(must(OpenDir(dir, testKey)).Skill("s").Load()); len(files) != 1 {
		t.Errorf("the skill has %d entries, with a directory that no one signed", len(files))
	}
	write(dir+"/later.enc", "")
	_, err := OpenDir(dir, testKey)
	refused(t, err, "signature does not match")
}

func TestListOfAnotherEnvironmentIsRefused(t *testing.T) {
	list := must(members.Found("other/env", "ann", testKey, testKey))
	_, err := must(draft().Build(must(list.Unlock(testKey.Keys())))).Signed(list, testKey, nil, nil)
	refused(t, err, "has the members of other/env")
}

func TestFormerKeyOpensEveryFormOfItsPacks(t *testing.T) {
	p, successor := packOfSizes(1), crypto.NewKey()
	successor.Replace(crypto.NewKey())
	successor.Replace(testKey)
	sealedDir, _ := sealInto(t, p)
	blob := must(io.ReadAll(must(p.SealBundle(testKey, Ref{}))))
	for _, opened := range []*Pack{must(OpenDir(sealedDir, successor)), must(OpenDir(written(t, p), successor)), must(OpenBundle(bufferOf(blob), successor, Ref{}))} {
		if !opened.Key().Equal(testKey) || opened.Version.ID != p.Version.ID {
			t.Errorf("opened %v with %v", opened.Manifest, opened.Key())
		}
	}
}

func TestPageOfTheFormatShowsTheBasesOfItsExample(t *testing.T) {
	key := must(crypto.ParseKey(must(os.ReadFile(testenv.Fixture("members/ann.key"))), "ann.key"))
	bases := must(OpenDir(testenv.Fixture("members/v2"), key)).Next().past.recordedBases()
	if page := must(os.ReadFile(testenv.Root() + "/docs/members-format.md")); !bytes.Contains(page, bases) {
		t.Errorf("the page lacks %s", bases)
	}
}
