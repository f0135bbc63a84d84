package envfile

import (
	"bytes"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/envofs/envofs/crypto"
)

func plain(s crypto.Sealed) string {
	text, _ := io.ReadAll(s.Reader())
	return string(text)
}

var others = values{"B": "b", "EMPTY": "", "a.b": "dot"}

func isOther(name string) bool {
	_, exists := others[name]
	return exists
}

// expanded returns a setting's value beside others, with "<NAME>" for each name that is missing.
func expanded(s Setting) string {
	if s.Template == nil {
		return plain(s.Value)
	}
	lookup := func(name string) (crypto.Sealed, bool) { return crypto.Seal([]byte(others[name])), isOther(name) }
	value, missing, _ := s.Template.Settle(s.Name, isOther).Expand(lookup, 1<<30)
	if len(missing) > 0 {
		return "<" + strings.Join(missing, "><") + ">"
	}
	return plain(value)
}

func readValues(r Reading) values {
	got := values{}
	for _, s := range r.Settings {
		got[s.Name] = expanded(s)
	}
	return got
}

func TestValuesAreReadAsLoadersReadThem(t *testing.T) {
	for written, want := range map[string]string{
		`${B}`: "b", `$B-x`: "b-x", `"$B ${B}"`: "b b", `${a.b}`: "dot", `é$Bé`: "ébé",
		`${B:-x}`: "b", `${N:-x}`: "x", `${N-x}`: "x", `${EMPTY:-x}`: "x", `${EMPTY-x}`: "", `${N:-a-b:-c}`: "a-b:-c",
		`${B:+x}`: "x", `${EMPTY:+x}`: "", `${EMPTY+x}`: "x", `${N+x}`: "",
		`${N:-${M:-$B}}!`: "b!", `${B:-${N}}`: "b", `"${N:-a #\n}"`: "a #\n", `${A:-80}`: "80", `${A:+x}y`: "y",
		`${N}`: "<N>", `${N:-${M}}`: "<M>",
		`pa$word`: "pa$word", `$B_x`: "$B_x", `$$B`: "$$B", `$${B}`: "$${B}", `$(id)`: "$(id)", `$1 $`: "$1 $",
		`${B`: "${B", `${}`: "${}", `${{ x }}`: "${{ x }}", `${N:-x`: "${N:-x",
		`\$B`: "$B", `"\${B}"`: "${B}", `\$$B`: "$b", `\\$B`: `\$B`, `${N:-\$B}`: "$B", `a\nb`: `a\nb`, `"a\nb\r"`: "a\nb\r",
		`'$B \$ \n'`: `$B \$ \n`, "`$B \"'#`": `$B "'#`, "`1\r\n2` # c": "1\n2", "`open": "`open",
		`'a\'b'`: `a\'b`, "'a\\'\nb'": "a\\'\nb", `'C:\dir\'`: `C:\dir\`, `"C:\dir\"`: `C:\dir\`,
		`"x"#c`: "x", "\u00a0x\u00a0y\u00a0": "x\u00a0y", `x # $N`: "x", ``: "", `""`: "",
	} {
		for _, start := range []string{"A=", "export A = ", "A: "} {
			reading := Read([]byte(start + written + "\nZ='z'\n"))
			if got := readValues(reading); !maps.Equal(got, values{"A": want, "Z": "z"}) || reading.BadLines != nil || reading.Settings[0].Disputed {
				t.Errorf("%s%s gave %q, with %+v", start, written, got, reading)
			}
		}
	}
}

func TestTextThatLoadersDisagreeOnIsMarked(t *testing.T) {
	for written, want := range map[string]string{
		`p#w`: "p#w", `#F00`: "#F00", `"a\tb"`: "a\tb", `"\b"`: "\b", `"\u00e9"`: `\u00e9`, `"\"q\""`: `\"q\"`, `"C:\\temp\\"`: `C:\\temp\\`,
		`"{"k":"$B"}"`: `{"k":"b"}`, `'it's'`: "it's", `${N:-{}}`: "${N:-{}}",
	} {
		if s := Read([]byte("A=" + written)).Settings[0]; expanded(s) != want || !s.Disputed {
			t.Errorf("%s gave %q, disputed: %v", written, expanded(s), s.Disputed)
		}
	}
}

func TestWhatHasNoValueIsToldApart(t *testing.T) {
	for written, keeper := range map[string]Keeper{
		`encrypted:BAc+/=`: Dotenvx, `'encrypted:BAc'`: Dotenvx, `ENC[AES256_GCM,data:eA==]`: Sops,
		`"op://$VAULT/a b/c"`: OnePassword, `x:{{ op://a/b/c }}`: OnePassword,
		`encrypted: no`: "", `shop://op://x`: "", `op://a/b ` + LiteralComment: "",
	} {
		text := []byte("A=" + written)
		if got := Read(text).Settings[0].Keeper; got != keeper || ReadLiterally(text).Settings[0].Keeper != "" {
			t.Errorf("%s is kept by %q", written, got)
		}
	}
	for _, written := range []string{`${B:?no}`, `${B:=x}`, `${ B }`, `${A_${B}}`, `${N:-${#B}}`, strings.Repeat("${N:-", 20) + strings.Repeat("}", 20)} {
		if !Read([]byte("A=" + written)).Settings[0].UnknownReference {
			t.Errorf("%s was given a meaning", written)
		}
	}
	for _, line := range []string{`A="open`, `A='a'b`, `A='it'\''s'`, `A:b`, `A : b`, `A:`, `https://a=b`, `"`} {
		if reading := Read([]byte("Z=1\n" + line)); !slices.Equal(reading.BadLines, []int{2}) || len(reading.Settings) != 1 {
			t.Errorf("%s gave %+v", line, reading)
		}
	}
}

var awkwardText = rapid.Custom(func(t *rapid.T) string {
	fragment := rapid.OneOf(rapid.StringN(0, 2, -1), rapid.SampledFrom([]string{
		"'", `"`, "`", `\`, "$", "$B", "${B}", "${N:-", "}", "{", "#", " ", "\n", "\r", "\t", "=", "n", `\u0024`, `\u007d`, "\xff",
		"op://", "encrypted:x", "ENC[]", "-----BEGIN", LiteralComment,
	}))
	return strings.Join(rapid.SliceOfN(fragment, 0, 6).Draw(t, "fragments"), "")
})

func TestAnyValuesAreReadAsTheyWereWritten(t *testing.T) {
	name := rapid.StringMatching(`export|[A-Za-z0-9_-][A-Za-z0-9_.-]{0,5}`)
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.MapOf(name, awkwardText).Draw(t, "values")
		var text crypto.Secret
		defer text.Close()
		for _, name := range slices.Sorted(maps.Keys(want)) {
			WriteSetting(&text, name, []byte(want[name]))
		}
		if reading := Read(text.Bytes()); !maps.Equal(readValues(reading), want) || reading.BadLines != nil {
			t.Fatalf("%q gave %q", text.Bytes(), readValues(reading))
		}
	})
}

// checkRewriting checks that whatever is read can be written and read again.
func checkRewriting(t interface{ Fatalf(string, ...any) }, text []byte) {
	original := bytes.Clone(text)
	for _, s := range Read(text).Settings {
		var written crypto.Secret
		settled := s.Template.Settle(s.Name, isOther)
		if settled.Names() == nil {
			settled = nil
			WriteSetting(&written, s.Name, []byte(expanded(s)))
		} else {
			WriteTemplate(&written, s.Name, settled)
		}
		again := Read(written.Bytes()).Settings
		if len(again) != 1 || expanded(again[0]) != expanded(s) || again[0].Template.Fingerprint() != settled.Fingerprint() {
			t.Fatalf("%s of %q became %q", s.Name, text, written.Bytes())
		}
		written.Close()
	}
	if !bytes.Equal(text, original) {
		t.Fatalf("reading changed %q", original)
	}
}

func TestTemplatesAreReadAsTheyWereWritten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for _, text := range rapid.SliceOfN(awkwardText, 10, 10).Draw(t, "texts") {
			checkRewriting(t, []byte("A="+text+"${B}\nC=\"${N:-"+text+"$B}"+text+"\""))
		}
	})
}

func FuzzRead(f *testing.F) {
	f.Add([]byte("A: \"\\u005c${N:-\\u007d$B\\$}$w\" # c\nC=`x\r\n`\nD='a\\'b'\nE=op://x\nF=${B:+$$}${F-1}"))
	f.Fuzz(func(t *testing.T, text []byte) { checkRewriting(t, text) })
}

// At this size a quadratic reader takes minutes for each input.
func TestAwkwardInputIsReadInOnePass(t *testing.T) {
	for _, unit := range []string{"A=`\n", "A='\\'\n", `\'`, `\" `, "${", "${B-", "${B-$", "${x ", "$word", `\$`} {
		if reading := Read([]byte("FIRST=1\nA=" + strings.Repeat(unit, 1<<20/len(unit)))); readValues(reading)["FIRST"] != "1" {
			t.Errorf("%q lost the line before it", unit)
		}
	}
}

func TestEscapesOfJSONAreDecodedOnAMarkedLine(t *testing.T) {
	for written, want := range map[string]string{`"\u00e9"`: "é", `"\"q\""`: `"q"`, `"C:\\new\\"`: `C:\new\`, `"\\$B"`: `\$B`} {
		if s := Read([]byte("A=" + written + " " + LiteralComment)).Settings[0]; expanded(s) != want || s.Disputed {
			t.Errorf("%s gave %q, disputed: %v", written, expanded(s), s.Disputed)
		}
	}
}
