package integration

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/envofs/envofs/internal/testenv"
	"github.com/envofs/envofs/pack"
	"github.com/envofs/envofs/pack/envfile"
)

func TestEnvFilesGiveTheValuesThatTheirLoadersDo(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	for _, name := range []string{"quoting", "references"} {
		var want map[string]string
		must(t, json.Unmarshal([]byte(readFile(t, fixture("envfiles/"+name+".json"))), &want))
		wantPackValues(t, u.with("DB_PORT=1").packed("acme/"+name, "--from-env", fixture("envfiles/"+name+".env")), want)
	}
	u.run("cp", fixture("envfiles/refused.env"), "my env").ok()
	const again = " 'my env' | envofs pack acme/dev --store s --from-env -`"
	u.with("NOWHERE=x").envofs("pack", "acme/dev", "--from-env", "my env", "--store", "s").exits(1).hides("MadeUp", "bWFk", "Stripe").says(
		"line 1: FROM_DOTENVX", "line 2: FROM_SOPS", "line 3: FROM_1PASSWORD", "line 4: UNDEFINED refers to NOWHERE",
		"dotenvx decrypt --stdout -f"+again, "--output-type dotenv"+again, "op inject -i"+again)
	u.envofs("pack", "acme/dev", "--from-env", "my env", "--literal").ok().says("acme/dev v1")
	u.envofs("get", "acme/dev", "UNDEFINED").ok().prints("https://${NOWHERE}/api")
}

func TestTheHintForDotenvxBringsItsValuesIn(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("dotenvx is slow to start")
	}
	testenv.Program(t, "dotenvx")
	u := newUser(t)
	u.write(".env", "PW='CANARY $1'\nURL=\"db://u:${PW}@h\"\n")
	u.run("dotenvx", "encrypt").ok()
	hint := strings.Split(u.envofs("pack", "acme/dev", "--from-env", ".env").exits(1).says("line ").Stderr, "`")[1]
	u.sh(hint).ok()
	wantPackValues(t, u.packed("acme/copy", "--from", "acme/dev"), map[string]string{"PW": "CANARY $1", "URL": "db://u:CANARY $1@h"})
}

// loadWithNode reads a JSON list of env files, and prints what dotenv with
// dotenv-expand makes of each, and what dotenvx does.
const loadWithNode = `
const load = require('module').createRequire(process.argv[1])
const [dotenv, {expand}, dotenvx] = ['dotenv', 'dotenv-expand', '@dotenvx/dotenvx'].map(name => load(name))
console.log(JSON.stringify(JSON.parse(require('fs').readFileSync(0, 'utf8')).map(text =>
	[expand({parsed: dotenv.parse(text), processEnv: {}}).parsed, dotenvx.parse(text, {processEnv: {}})])))`

// generatedEnvFile leaves out what envofs reads otherwise on purpose: "$$", "$(",
// a "$" in backticks, and a reference to a name that is not set before it.
func generatedEnvFile(random *rand.Rand) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	text := "WORD=w-1\nEMPTY=\nSPACED='a b'\nBUILT=${WORD}:${SPACED}\n"
	for i := range 6 {
		quote := pick("", "", `"`, `"`, "'", "`")
		value := "v"
		for range random.IntN(5) {
			name := pick("WORD", "EMPTY", "SPACED", "BUILT")
			fragments := []string{"a", " b", "é", "=", ":", "/", "@", "%", "{c}", `\n`, `\r`, `\d`, pick(`\t`, `\\`, `\\n`, `\u00e9`, `\/`, `\"`, "#", " #", "'x", `"x`, "`x")}
			if quote != "" {
				fragments = append(fragments, "\n")
			}
			if quote != "`" {
				fragments = append(fragments, `\$x`, "$1", ".${"+name+"}", ".$"+name+".", ".${"+name+pick(":-", "-", ":+", "+")+"d}",
					".${ABSENT"+pick(":-", "-", ":+")+pick("", "d e", "$"+name, "${"+name+"}")+"}")
			}
			fragment := pick(fragments...)
			if quote == "" || !strings.HasPrefix(fragment, quote) { // only an inner quote that is escaped leaves the value whole
				value += fragment
			}
		}
		text += fmt.Sprint(pick("", "", "export ", "  ", "# note\n", "\n"), "V", i, pick("=", "=", " = ", ": "), quote, value, quote,
			pick("", "", " ", " # note"), pick("\n", "\n", "\r\n"))
	}
	return text
}

func TestEnvFilesAreReadAsDotenvAndDotenvxAgreeTo(t *testing.T) {
	t.Parallel()
	dotenvx, err := filepath.EvalSymlinks(testenv.Program(t, "dotenvx"))
	must(t, err)
	random, files := rand.New(rand.NewPCG(1, 2)), make([]string, 500)
	for i := range files {
		files[i] = generatedEnvFile(random)
	}
	input, err := json.Marshal(files)
	must(t, err)
	var loaded [][2]map[string]string
	newUser(t).piping(string(input)).run("node", "-e", loadWithNode, dotenvx).ok().decode(&loaded)

	agreed, named := 0, 0
	for i, text := range files {
		reading := envfile.Read([]byte(text))
		var vars []pack.Var
		for _, s := range reading.Settings {
			vars = append(vars, pack.Var{Name: s.Name, Value: s.Value, Template: s.Template})
		}
		env, err := pack.Env{}.With(vars...)
		if err != nil || len(env.Vars) != len(loaded[i][0]) {
			t.Fatalf("%q gave %d variables, the bad lines %v and the error %v", text, len(env.Vars), reading.BadLines, err)
		}
		for j, v := range env.Vars {
			// Loaders outside Node keep a "#" and decode a tab, as envofs does.
			disputable := strings.ContainsAny(unsealed(v.Value), "#\t")
			switch want := loaded[i][0][v.Name]; {
			case want != loaded[i][1][v.Name] || v.Name[0] != 'V':
			case unsealed(v.Value) == want:
				agreed++
			case reading.Settings[j].Disputed && disputable:
				named++
			default:
				t.Errorf("%s of %q is %q, and both loaders give %q", v.Name, text, unsealed(v.Value), want)
			}
		}
	}
	t.Logf("%d values are the same, and pack names the %d that are not", agreed, named)
	if agreed < 4*len(files) || named > agreed/20 {
		t.Error("too few values were compared")
	}
}

func TestExportGivesAnyValuesExactly(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	want := map[string]string{
		"PLAIN": "a-1", "EMPTY": "", "REFERENCE": "${PLAIN} $PLAIN \\$ $(id) `id`", "QUOTES": `it's "x" # no comment`, "ENDS": ` C:\new\`,
		"LINES": "-----BEGIN\r\n\tb\n\nX=1\n", "CONTROL": "\x1b[2J\u2028é", "KEPT": "op://a/b/c", "JSON": `{"k": "a\nb"}`, "not.for-shells": "1",
		"DOTENV_PUBLIC_KEY": "1",
	}
	var literal strings.Builder
	for _, name := range slices.Sorted(maps.Keys(want)) {
		envfile.WriteLine(&literal, name, []byte(want[name]))
	}
	u.piping(literal.String()).packed("acme/dev", "--from-env", "-", "--literal")

	u.envofs("export", "acme/dev", "--format", "dotenv", "--output", "out.env").ok().prints("")
	u.run("stat", "-c", "%a", "out.env").prints("600\n")
	wantPackValues(t, u.packed("acme/again", "--from-env", "out.env"), want)
	u.envofs("export", "acme/dev", "--format", "json", "--output", "out.env").exits(1).says("there already")

	var got map[string]string
	u.envofs("export", "acme/dev", "--format", "json").ok().decode(&got)
	if !maps.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	u.sh(`eval "$(envofs export acme/dev --format shell)"; printf %s "$REFERENCE" "$QUOTES" "$ENDS" "$LINES"`).ok().
		prints(want["REFERENCE"] + want["QUOTES"] + want["ENDS"] + want["LINES"]).says("cannot hold not.for-shells")
	u.envofs("get", "acme/dev", "LINES").ok().prints(want["LINES"])
	u.envofs("get", "acme/dev", "EMPTY").ok().prints("")
	u.envofs("get", "acme/dev", "ABSENT").exits(1).prints("").says(`no variable named "ABSENT"`)
	u.envofs("get", "acme/dev", "a-1").exits(1).says("the value of PLAIN").hides("a-1")
	u.envofs("get", "acme/dev").exits(2)
}

func TestNoCommandShowsAnAgentAValue(t *testing.T) {
	t.Parallel()
	u := newUser(t).with("EDITOR=cat")
	u.piping("CANARY").packed("acme/dev", "--set", "A")
	for _, command := range []string{"get acme/dev A", "edit acme/dev", "export acme/dev --format json"} {
		u.underAgent("claude", "envofs "+command).exits(1).says("does not serve an agent").hides("CANARY")
	}
}

func TestEnvoReadsAPackWithReferencesAndAContext(t *testing.T) {
	t.Parallel()
	envo, u := testenv.Envo(t), newUser(t)
	u.write("notes.md", "Be brief.\n")
	u.piping("PW=made-up-secret\nURL=db://u:${PW}@h\n").packed("acme/dev", "--from-env", "-", "--context", "notes.md",
		"--bind", "PW=example.com", "--harness", "claude-code,codex", "--store", "s", "--bundle", "dev.envopack")
	for _, args := range [][]string{{"pull", u.path("s/acme/dev/v1")}, {"up", u.path("dev.envopack")}} {
		reader := newUser(t)
		reader.run(envo, args...).ok()
		reader.run("grep", "-v", "^#", ".env.d/dev.local").prints("PW=made-up-secret\nURL=db://u:made-up-secret@h\n")
	}
}
