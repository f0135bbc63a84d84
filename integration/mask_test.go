package integration

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"math/big"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/envofs/envofs/internal/testenv"
)

// awkwardValues returns values that programs split and quote when they print
// them, and the random parts of each.
func awkwardValues(t *testing.T) (values map[string]string, random []string) {
	newKey := func() string {
		key, err := rsa.GenerateKey(rand.Reader, 1024)
		must(t, err)
		der, err := x509.MarshalPKCS8PrivateKey(key)
		must(t, err)
		text := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
		for _, number := range []*big.Int{key.N, key.D, key.Primes[0], key.Primes[1]} {
			at := bytes.Index(der, number.Bytes())
			random = append(random, base64.StdEncoding.EncodeToString(der[(at+2)/3*3:(at+len(number.Bytes()))/3*3]))
		}
		return text
	}
	account, err := json.MarshalIndent(map[string]string{"type": "service_account", "private_key": newKey()}, "", "  ")
	must(t, err)
	const password, urlPassword = `x9\Kq"7w'Zp$4v\nT2m"B8r\\L5c`, "Vh3nQ8sLw2Zr6Kd9"
	values = map[string]string{
		"A_KEY": newKey(), "B_KEY": string(account), "C_PASSWORD": password, "D_URL": "postgres://app:" + urlPassword + "@db.invalid/app",
	}
	return values, append(random, password, urlPassword)
}

// hidesParts checks that no 16 bytes of any text are in the output, even once
// its quotes, backslashes and line ends are taken away.
func (r result) hidesParts(texts ...string) result {
	r.t.Helper()
	unquote := strings.NewReplacer(`\n`, "", `\`, "", `"`, "", "'", "", "\n", "", " ", "").Replace
	output := unquote(r.Stdout + r.Stderr)
	for _, text := range texts {
		for i := range len(text) - 15 {
			if part := unquote(text[i : i+16]); strings.Contains(output, part) {
				r.fail("want no %q in the output", part)
			}
		}
	}
	return r
}

func TestValuesAreMaskedAndFoundHoweverAProgramPrintsThem(t *testing.T) {
	t.Parallel()
	// A version manager's shim would not find its program from an empty home.
	node := strings.TrimSpace(hostOutput(t, "node", "-p", "process.execPath"))
	python := strings.TrimSpace(hostOutput(t, "python3", "-c", "import sys; print(sys.executable)"))
	u := newUser(t).with("NODE="+node, "PYTHON="+python)
	values, random := awkwardValues(t)
	source, all := packOfValues(u, values), slices.Sorted(maps.Keys(values))
	for script, names := range map[string][]string{
		`"$NODE" -e 'console.log(process.env)'`:                             all,
		`"$NODE" -p 'JSON.stringify({out: JSON.stringify(process.env)})'`:   all,
		`"$PYTHON" -c 'import os; print(dict(os.environ))'`:                 all,
		`"$PYTHON" -c 'import os, pprint; pprint.pprint(dict(os.environ))'`: all,
		`env | grep _KEY= -A2`:                                              {"A_KEY", "B_KEY"},
		`set -x; : "$A_KEY" "$B_KEY" "$C_PASSWORD" "$D_URL"`:                all,
		`export -p`: all,
		`printf '%q\n' "$A_KEY" "$B_KEY" "$C_PASSWORD" "$D_URL"`:            all,
		`printenv A_KEY B_KEY C_PASSWORD D_URL | fold -w 11`:                all,
		`printenv A_KEY | cut -c 20-40; printenv D_URL | cut -d: -f3`:       {"A_KEY", "D_URL"},
		`printenv A_KEY | head -c 200; printenv C_PASSWORD | head -c 16`:    {"A_KEY", "C_PASSWORD"},
		`printenv A_KEY B_KEY C_PASSWORD D_URL | grep -n . | sort -r | tac`: all,
	} {
		result := u.envofs("run", source, "--mask", "--", "bash", "-c", script).ok().hidesParts(random...)
		// What leaks without masking is what scan has to find, here in a transcript.
		exact := u.envofs("run", source, "--no-mask", "--", "bash", "-c", script).ok()
		transcript, err := json.Marshal(map[string]string{"output": exact.Stdout + exact.Stderr})
		must(t, err)
		scanned := u.piping(string(transcript)).envofs("scan", source, "-").exits(3).hidesParts(random...)
		for _, name := range names {
			result.says("<envofs:" + name + ">")
			scanned.says("stdin:1: " + name)
		}
		u.piping(result.Stdout+result.Stderr).envofs("scan", source, "-").ok()
	}
	u.envofs("run", source, "--mask", "-c", `"$NODE" -e 'console.log({key: process.env.A_KEY})'`).
		ok().says(`key: '<envofs:A_KEY>\n'`)
}

func hostOutput(t *testing.T, program string, args ...string) string {
	t.Helper()
	output, err := exec.Command(testenv.Program(t, program), args...).Output()
	must(t, err)
	return string(output)
}

func TestPasswordOfAURLIsMaskedInBasicAuth(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "curl")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		fmt.Fprintf(w, "you said %s, of %d bytes\n", password, len(password))
	}))
	defer server.Close()
	u := newUser(t)
	source := packOfValues(u, map[string]string{"API": strings.Replace(server.URL, "://", "://me:k3%40Tq9zW@", 1)})
	u.envofs("run", source, "--mask", "-c", `curl -sv "$API"`).ok().
		prints("you said <envofs:API>, of 8 bytes\n").says("Authorization: Basic bWU6<envofs:API>", "Host: 127.0.0.1:")
}

func TestNothingGetsThroughAtTheHandoverToTheBackground(t *testing.T) {
	t.Parallel()
	const value = "Zq8vK2mXw4Lp7RtY9cNb3HsJ6dFg1AeU5oWi0Ty"
	u := newUser(t)
	source := packOfValues(u, map[string]string{"A": value})
	for range 20 {
		u.sh(`envofs run "$1" --mask -c 'awk "BEGIN{for(i=0;i<40000;i++)print ENVIRON[\"A\"]}" & sleep 0.005' 2>/dev/null | uniq -c | sed 's/^ *//'`, source).
			ok().prints("40000 <envofs:A>\n")
	}
	// The command ends, and so the handover comes, in the middle of a value.
	u.sh(`mkfifo go; { envofs run "$1" --mask -c 'printf %.12s "$A"; { read _ <go; echo "${A#????????????}"; } &'; echo >go; } | cat`, source).
		ok().prints("<envofs:A>\n")
	// An ending that only might start a value is not left to the background.
	u.sh(`envofs run "$1" --mask -c 'printf "A to Z"; read _ <go &'; echo ...; echo >go`, source).ok().prints("A to Z...\n")
}

func TestWholeValueIsMaskedRightAfterWrappedBase64(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	source := packOfValues(u, map[string]string{"A": "r2d2-c3po"})
	line := strings.Repeat("QUJD", 19)
	u.envofs("run", source, "--mask", "-c", `printf '%s\\%s\n' `+line+` "$A"`).ok().prints(line + "\\<envofs:A>\n")
}

const ordinaryEnv = `NODE_ENV=development
DB_HOST=127.0.0.1
DB_PASSWORD=postgres
APP_URL=http://localhost:3000
MAX_UPLOAD=104857600
NEXT_PUBLIC_API=https://example.com/api/v1
DATABASE_URL=postgres://app:Vh3nQ8sLw2Zr6Kd9@db.internal.example.com:5432/app?sslmode=require
MODEL=claude-sonnet-4-5-20250929
STRIPE_KEY=sk_test_Zq8vK2mXw4Lp7RtY9cNb3HsJ
`

func TestOrdinaryConfigurationIsNotMaskedInCI(t *testing.T) {
	t.Parallel()
	u := newUser(t).with("NODE=" + strings.TrimSpace(hostOutput(t, "node", "-p", "process.execPath")))
	u.piping(ordinaryEnv).envofs("pack", "acme/dev", "--from-env", "-").ok()
	const exact = `{"mode":"development"}` + "\n"
	u.sh(`CI=1 envofs run acme/dev -- "$NODE" -p 'JSON.stringify({mode:"development"})' | tee out.json`).ok().prints(exact)
	u.run("cat", "out.json").prints(exact)
	u.sh(`CI=1 envofs run acme/dev -c 'echo $DB_HOST $APP_URL $MAX_UPLOAD $STRIPE_KEY' | cat`).ok().
		prints("127.0.0.1 http://localhost:3000 104857600 <envofs:STRIPE_KEY>\n")
}

func TestPublicSkillsPackBesideAnOrdinaryEnvFile(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write(".env", ordinaryEnv)
	u.write("web/SKILL.md", `In development, open http://localhost:3000 or 127.0.0.1, and call https://example.com/api/v1.
Connect to postgres://app:PASSWORD@db.internal.example.com:5432/app?sslmode=require as postgres, with claude-sonnet-4-5.`)
	u.envofs("pack", "acme/dev", "--from-env", ".env", "--skill", "web").ok()

	u.write("web/db.md", "\nThe password is Vh3nQ8sLw2Zr6Kd9.")
	u.write("web/pay.md", "The key ends in w4Lp7RtY9cNb3HsJ.")
	u.envofs("pack", "acme/dev", "--skill", "web").exits(1).hides("Vh3n", "w4Lp").says(
		`line 2 of "skills/web/db.md" holds the value of DATABASE_URL`, `line 1 of "skills/web/pay.md" holds the value of STRIPE_KEY`)
	u.envofs("pack", "acme/dev", "--skill", "web", "--plain", "DATABASE_URL", "--plain", "STRIPE_KEY").ok()
}

func TestSkillThatHoldsTheRegistryTokenIsRefused(t *testing.T) {
	t.Parallel()
	const token = "envo_CANARY7RtY9cNb3HsJ6dFg"
	u := newUser(t)
	u.write("push/SKILL.md", "Run ENVO_TOKEN="+token+" envofs push.")
	u.with("ENVO_TOKEN="+token).envofs("pack", "acme/dev", "--skill", "push", "--base", "store").exits(1).says("holds your registry token, ENVO_TOKEN").hides("CANARY")
	u.run("grep", "-r", "CANARY", u.Home).exits(1)
}
