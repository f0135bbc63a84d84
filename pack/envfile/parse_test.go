package envfile

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/envofs/envofs/internal/testenv"
)

func TestMain(m *testing.M) {
	testenv.SeedProperties()
	m.Run()
}

type values = map[string]string

func valuesOf(file *File) values {
	got := values{}
	for _, entry := range file.Entries {
		got[entry.Name] = string(entry.Value)
	}
	return got
}

func TestFormsThatPeopleWrite(t *testing.T) {
	for text, want := range map[string]values{
		`A="x\ny \u001b \"q\""`:                            {"A": "x\ny \x1b \"q\""},
		`A="C:\dir\\" # note`:                              {"A": `C:\dir\`},
		`A='x $y \n "q" # z'`:                              {"A": `x $y \n "q" # z`},
		"A=\"1\nB=2\n\n# 3\"\nC=4":                         {"A": "1\nB=2\n\n# 3", "C": "4"},
		"A='1\r\n2\r\n'\r\nB=2\r\n":                        {"A": "1\n2\n", "B": "2"},
		"A=p#w\nB=#F00\nC=v # note # 2":                    {"A": "p#w", "B": "#F00", "C": "v"},
		"A= # note\nB = #F00\nC=\t#x":                      {"A": "", "B": "#F00", "C": ""},
		"export A=1\nexport\tB='2'":                        {"A": "1", "B": "2"},
		"export=1\nexported=2":                             {"export": "1", "exported": "2"},
		"A = 1 \nB\t=\t\"2\"\t":                            {"A": "1", "B": "2"},
		"\n  A=1\n \n\t# B=2\n\tC=3\n":                     {"A": "1", "C": "3"},
		"\uFEFFA=1\r\nB=2\rC=3":                            {"A": "1", "B": "2", "C": "3"},
		"A=$B\nB=\"${B}\"\nC=$(id)":                        {"A": "$B", "B": "${B}", "C": "$(id)"},
		"A=\nB=\"\"\nC=''":                                 {"A": "", "B": "", "C": ""},
		"A=a=b==\nB=two words\nC=it's":                     {"A": "a=b==", "B": "two words", "C": "it's"},
		`A={"k": "v\n"}`:                                   {"A": `{"k": "v\n"}`},
		"URL=\nstripeWebhookSecret=\nAWS_S3_BUCKET_NAME2=": {"URL": "", "stripeWebhookSecret": "", "AWS_S3_BUCKET_NAME2": ""},
		"a.b-c=1\n1X=2":                                    {"a.b-c": "1", "1X": "2"},
		"":                                                 {},
	} {
		file := Parse([]byte(text))
		if got := valuesOf(file); !maps.Equal(got, want) || file.BadLines != nil || file.Repeated != nil {
			t.Errorf("%q gave %q, with bad lines %v", text, got, file.BadLines)
		}
		file.Close()
	}
}

func TestLastOfARepeatedKeyWinsInThePlaceOfTheFirst(t *testing.T) {
	file := Parse([]byte("A=1\nB=2\nA=3\nA=4\n"))
	defer file.Close()
	if first := file.Entries[0]; len(file.Entries) != 2 || first.Name != "A" || string(first.Value) != "4" || first.Line != 4 {
		t.Errorf("got %+v", file.Entries)
	}
	if !slices.Equal(file.Repeated, []string{"A"}) {
		t.Errorf("the repeated keys are %q", file.Repeated)
	}
}

func TestBadLinesAreNumberedAndYieldNoName(t *testing.T) {
	for text, want := range map[string][]int{
		"A=" + strings.Repeat("Q0F+", 16) + "\nCANARYtail0123456789Ag==": {2},
		"A=" + strings.Repeat("Q0F+", 16) + "\nCANARYx=":                 {2},
		"A=\nCANARYwhole01234567=":                                       {2},
		"A=1\nCANARY\n":                                                  {2},
		"A='1\r\n\r\n2'\r\nB: CANARY\r\n":                                {4},
		"=x\nB C=x\nÉ=x\n../x=1\n..=1\nA=1":                              {1, 2, 3, 4, 5},
		"B=\"open\nA=1":                                                  {1},
		"B=\"open\nA=\"1\"":                                              {1},
		"B='it'\\''s'\nA=1":                                              {1},
		"A=-----BEGIN K\nQ0F\nCANARY==\n---END":                          {2, 3, 4},
		"A=-----BEGIN K\nCANARY=\n---END":                                {2, 3},
	} {
		file := Parse([]byte(text))
		if names := slices.Collect(maps.Keys(valuesOf(file))); !slices.Equal(file.BadLines, want) || !slices.Equal(names, []string{"A"}) {
			t.Errorf("%q gave the names %q and the bad lines %v", text, names, file.BadLines)
		}
		file.Close()
	}
}

func TestWrittenLinesParseToTheirValues(t *testing.T) {
	name := rapid.StringMatching(`export|[A-Za-z0-9_-][A-Za-z0-9_.-]{0,5}`)
	value := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"", "=", "-----BEGIN", "#", "a\r\n"}))
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.MapOf(name, value).Draw(t, "values")
		var text bytes.Buffer
		for _, name := range slices.Sorted(maps.Keys(want)) {
			WriteLine(&text, name, []byte(want[name]))
		}
		file := Parse(text.Bytes())
		defer file.Close()
		if got := valuesOf(file); !maps.Equal(got, want) || file.BadLines != nil {
			t.Fatalf("%q gave %q", &text, got)
		}
	})
}

// At this size a quadratic parser takes minutes for each input.
func TestAwkwardInputIsParsedInOnePass(t *testing.T) {
	for _, unit := range []string{"A=\"\n", "A='\n", "A=\"\\\"\n", "\r", " #", "\\", "=", "A=-----BEGIN\n"} {
		file := Parse([]byte("FIRST=1\nA=" + strings.Repeat(unit, 4<<20/len(unit))))
		if valuesOf(file)["FIRST"] != "1" {
			t.Errorf("%q lost the line before it", unit)
		}
		file.Close()
	}
}

// FuzzParse checks that whatever is read can be written and read again.
func FuzzParse(f *testing.F) {
	f.Add([]byte("\uFEFFexport A = \"x\\n\\ud83d\r\ny\" # note\nB='$y'\nC=p#w\nbad\nD=\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		original := bytes.Clone(text)
		file := Parse(text)
		defer file.Close()
		var written bytes.Buffer
		for _, entry := range file.Entries {
			WriteLine(&written, entry.Name, entry.Value)
			_, _ = entry.ShellMisreads(), entry.DockerMisreads()
		}
		again := Parse(written.Bytes())
		defer again.Close()
		if !maps.Equal(valuesOf(file), valuesOf(again)) || again.BadLines != nil || !bytes.Equal(text, original) {
			t.Fatalf("%q became %q", valuesOf(file), valuesOf(again))
		}
	})
}
