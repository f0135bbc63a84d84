package pack

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// sealInto writes p as v1 of a new sealed environment, and returns that
// directory and the path of its one skill.
func sealInto(t *testing.T, p *Pack) (dir, skillPath string) {
	root := t.TempDir()
	var skill bytes.Buffer
	check(p.Skill("s").WriteSealed(&skill, testKey))
	dir, skillPath = root+"/v1", filepath.Join(root, SkillsDir, p.Skill("s").SealedName(testKey))
	write(skillPath, skill.String())
	write(filepath.Join(dir, SealedFile), string(p.Sealed()))
	return dir, skillPath
}

func packOfSizes(sizes ...int) *Pack {
	d, random := draft(), rand.NewChaCha8([32]byte{})
	d.Manifest.Skills, d.SkillFiles = []Skill{{"s", Bundled}}, []File{{Path: "skills/s/empty/"}}
	for i, size := range sizes {
		content := make([]byte, size)
		_, _ = random.Read(content)
		d.SkillFiles = append(d.SkillFiles, File{fmt.Sprint("skills/s/file-", i), i%2 == 0, sealed(string(content))})
	}
	return must(d.Build(testKey))
}

func wantSameFiles(t *testing.T, got, want *Pack) {
	t.Helper()
	if a, b := must(got.Skill("s").Load()), must(want.Skill("s").Load()); sumFiles(a) != sumFiles(b) || got.Version.ID != want.Version.ID {
		t.Errorf("%d files of %v came back changed", len(b), want.Manifest)
	}
}

func TestPackSurvivesTheSealedFormAtEveryPieceBoundary(t *testing.T) {
	for _, sizes := range [][]int{
		{0}, {1}, {pieceSize}, {pieceSize - 1, 1, 0, 1}, {pieceSize + 1, 2*pieceSize - 1}, {7, 20 * pieceSize, 0, 3},
	} {
		p := packOfSizes(sizes...)
		dir, _ := sealInto(t, p)
		open := func() *Pack { return must(OpenDir(dir, testKey)) }
		wantSameFiles(t, open(), p)
		wantSameFiles(t, must(OpenDir(written(t, open()), testKey)), p)
		if bundled := must(openBlob(must(open().Bundle(testKey, Ref{})), Ref{})); len(Diff(p, bundled)) > 0 || bundled.Edited() {
			t.Errorf("%v: the bundle differs", sizes)
		}
		stowed := packOfSizes(sizes...)
		stowed.Stow()
		stowed.Version = p.Version
		wantSameFiles(t, stowed, p)
	}
}

func TestDamagedSkillGivesAnErrorAndNeverOtherBytes(t *testing.T) {
	p := packOfSizes(10, 2*pieceSize)
	dir, path := sealInto(t, p)
	intact := must(os.ReadFile(path))
	_, otherPath := sealInto(t, packOfSizes(11, 2*pieceSize))
	const piece = pieceSize + 28
	firstPiece := len(intact) - 2*piece - (10 + 28)
	damaged := [][]byte{
		nil, intact[:10], intact[:firstPiece], intact[:len(intact)-1], must(os.ReadFile(otherPath)),
		slices.Concat(intact[:firstPiece], intact[firstPiece+piece:][:piece], intact[firstPiece:][:piece], intact[firstPiece+2*piece:]),
	}
	for _, at := range []int{0, 16, 19, 40, firstPiece, len(intact) / 2, len(intact) - 1} {
		flipped := bytes.Clone(intact)
		flipped[at] ^= 0x80
		damaged = append(damaged, flipped)
	}
	for i, content := range damaged {
		write(path, string(content))
		opened := must(OpenDir(dir, testKey))
		skill := opened.Skill("s")
		_ = skill.Walk(func(f Header, content Content) {
			if n, err := content.ReadAt(make([]byte, 5), 0); n > 0 || errors.Is(err, io.EOF) {
				t.Errorf("damage %d: %s gave %d bytes and %v", i, f.Path, n, err)
			}
		})
		refused(t, skill.Damage(), `cannot read the skill "s"`)
		_, err := opened.Bundle(testKey, Ref{})
		refused(t, err, `cannot read the skill "s"`)
	}
}

func TestSealedVersionIsAuthenticatedWithItsHeader(t *testing.T) {
	p := packOfSizes(1)
	dir, _ := sealInto(t, p)
	write(filepath.Join(dir, SealedFile), string(bytes.Replace(p.Sealed(), []byte(`"number":1`), []byte(`"number":2`), 1)))
	_, err := OpenDir(dir, testKey)
	refused(t, err, "was altered")
	write(filepath.Join(dir, SealedFile), `{"format":"envofs-sealed-v2"}`)
	_, err = OpenDir(dir, testKey)
	refused(t, err, "this envofs reads envofs-sealed-v1")
}

func FuzzSkillIndex(f *testing.F) {
	f.Add(formatIndex(must(packOfSizes(1, 2).Skill("s").list()), "skills/s/"))
	f.Fuzz(func(t *testing.T, text []byte) {
		index, err := parseIndex(string(text), "skills/s/")
		if err != nil {
			return
		}
		for _, e := range index {
			if !filepath.IsLocal(e.Path) {
				t.Fatalf("%q was accepted", e.Path)
			}
		}
		if again := must(parseIndex(string(formatIndex(index, "skills/s/")), "skills/s/")); !slices.Equal(again, index) {
			t.Fatal("the index changed when it was written again")
		}
	})
}
