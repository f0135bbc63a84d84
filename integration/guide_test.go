package integration

import (
	"crypto/ed25519"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/envofs/envofs/integration/agent"
	"github.com/envofs/envofs/internal/testenv"
)

// A guideStep is one command of docs/guide.md.
type guideStep struct {
	role, command string
	// shown is the output that the page promises, in which "…" stands for any text.
	shown []string
	// modelRuns are the commands that the page has an agent run.
	modelRuns []agent.Step
}

func stepsOf(page string) (steps []guideStep) {
	for _, block := range regexp.MustCompile("(?s)```console\n(.*?)\n```").FindAllStringSubmatch(page, -1) {
		for line := range strings.SplitSeq(block[1], "\n") {
			if role, command, typed := strings.Cut(line, "$ "); typed {
				steps = append(steps, guideStep{role: role, command: command})
				continue
			}
			step := &steps[len(steps)-1]
			if command, byModel := strings.CutPrefix(line, "> "); byModel {
				step.modelRuns = append(step.modelRuns, agent.Shell(command))
			} else {
				step.shown = append(step.shown, line)
			}
		}
	}
	return steps
}

// check requires the lines that the page shows, in their order, however they are spaced.
func (s guideStep) check(t *testing.T, output string) {
	t.Helper()
	pattern := regexp.QuoteMeta(strings.Join(s.shown, "\n"))
	pattern = regexp.MustCompile(` +`).ReplaceAllString(pattern, ` +`)
	pattern = strings.NewReplacer("…", ".*", "\n", "(?s:.*)").Replace(pattern)
	if !regexp.MustCompile(pattern).MatchString(output) {
		t.Fatalf("%s: the page shows\n%s\nbut the output is\n%s", s.command, strings.Join(s.shown, "\n"), output)
	}
	if strings.Contains(output, "CANARY") && !strings.HasPrefix(s.command, "envofs get") {
		t.Fatalf("%s shows a secret:\n%s", s.command, output)
	}
}

// guideStandIns replace the programs that need an account. So the test shows
// that envofs takes such a pipe from `op`, and not that `op` writes it.
var guideStandIns = map[string]string{
	"op":                `[ "$1 $2" = "inject -i" ] && sed 's|op://.*|maps-CANARY-Zq8vK2mX|' "$3"`,
	"gh":                `[ "$*" = "secret set ENVO_KEY" ] && cat > "$CI_SECRET"`,
	"github-mcp-server": `echo "$GITHUB_PERSONAL_ACCESS_TOKEN [$STRIPE_KEY]"`,
}

const (
	// guidePackage has tests that need the real key. npm prints their script,
	// so that holds neither the canary nor the words that show success.
	guidePackage = `{"scripts": {"test": "printenv STRIPE_KEY | grep -q CANAR[Y] && echo the tests 'pass'"}}`
	noNpmUpdates = "npm_config_update_notifier=false"
)

// pathWith returns the user's PATH as a variable, with more directories at its start.
func pathWith(u *user, dirs ...string) string {
	return "PATH=" + strings.Join(dirs, ":") + ":" + strings.TrimSpace(u.run("printenv", "PATH").ok().Stdout)
}

// A guideTeam is the people of the guide, each with a home and a clone of their own.
type guideTeam struct {
	t      *testing.T
	people map[string]*user
	// ciSecret is the file in which the CI service keeps ENVO_KEY.
	ciSecret string
	// identity is what `envofs id` printed last, and typed what was given at each --set.
	identity string
	typed    map[string]string
}

func newGuideTeam(t *testing.T, page string) *guideTeam {
	host := newUser(t)
	for name, script := range guideStandIns {
		host.write("bin/"+name, "#!/bin/sh\n"+script+"\n")
	}
	host.write("seed/.gitignore", "*.env\n.env*\n")
	host.write("seed/package.json", guidePackage)
	host.sh(`chmod +x bin/*; cd seed; git init -q; git add .; git commit -qm first; git clone -q --bare . ../origin`).ok()

	team := &guideTeam{t: t, people: map[string]*user{}, ciSecret: host.path("ci-secret"), typed: map[string]string{}}
	path := pathWith(host, host.path("bin"), agent.Bin())
	for _, role := range []string{"lead", "colleague", "ci"} {
		person := newUser(t).with(path, "ENVO_KEY=", "CI_SECRET="+team.ciSecret, "ENVOFS_AUTHOR="+role, noNpmUpdates)
		person.run("git", "clone", "-q", host.path("origin"), ".").ok()
		team.people[role] = person
	}

	lead := team.people["lead"]
	envFile := regexp.MustCompile("(?s)```ini\n(.*?)```").FindStringSubmatch(page)[1]
	lead.write(".env", regexp.MustCompile(`(\w+)=…`).ReplaceAllString(envFile, "$1=first-CANARY-$1"))
	lead.write("~/skills/deploy/SKILL.md", "---\nname: deploy\ndescription: Deploys the shop\n---\n")
	lead.write("maps.env", "MAPS_KEY=op://shop/maps/key\n")
	lead.write("mail.env", "SMTP_PASSWORD=mail-CANARY-w4Lp7RtY\n")
	lead.write("search.env", "SEARCH_KEY=search-CANARY-9cNb3HsJ\n")
	lead.sh(`dotenvx encrypt -f mail.env; sops --encrypt --in-place --age "$1" search.env; ! grep CANARY mail.env search.env`, newSSHKey(lead)).ok()
	return team
}

// newSSHKey gives the user a key that sops finds, and returns its public half.
func newSSHKey(u *user) string {
	public, private, err := ed25519.GenerateKey(nil)
	must(u.t, err)
	block, err := ssh.MarshalPrivateKey(private, "")
	must(u.t, err)
	u.write("~/.ssh/id_ed25519", string(pem.EncodeToMemory(block)))
	recipient, err := ssh.NewPublicKey(public)
	must(u.t, err)
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(recipient)))
}

// play runs a step as its person, and returns the output.
func (team *guideTeam) play(s guideStep) string {
	person := team.people[s.role]
	if s.role == "ci" {
		person = person.with("CI=true", "ENVO_KEY="+strings.TrimSpace(readFile(team.t, team.ciSecret)))
	}
	if wrapper, startsAgent := strings.CutSuffix(s.command, " claude"); startsAgent {
		turn := agent.Turn{Dir: person.Dir, Home: person.Home, Env: person.Env, Wrapper: strings.Fields(wrapper), Script: s.modelRuns}
		result := agent.ClaudeCode.Run(team.t, turn)
		if result.Sent("CANARY") {
			team.t.Fatal("the model was sent a secret")
		}
		return strings.Join(result.Outputs, "\n")
	}
	if set := regexp.MustCompile(`^envofs pack --set (\w+)`).FindStringSubmatch(s.command); set != nil {
		team.typed[set[1]] = fmt.Sprintf("typed-CANARY-%d-6dFg1AeU", len(team.typed))
		person = person.piping(team.typed[set[1]])
	}
	r := person.sh(strings.ReplaceAll(s.command, "IDENTITY", team.identity))
	if strings.HasSuffix(s.command, "# refused") {
		r.exits(1).says("member")
	} else {
		r.ok()
	}
	if strings.HasPrefix(s.command, "envofs id") {
		team.identity = strings.TrimSpace(r.Stdout)
	}
	return r.Stdout + r.Stderr
}

// startMCPServer starts the server that the project's .mcp.json names, as an agent would.
func startMCPServer(u *user) result {
	var settings struct {
		MCPServers map[string]struct {
			Command string
			Args    []string
		}
	}
	must(u.t, json.Unmarshal([]byte(u.read(".mcp.json")), &settings))
	server := settings.MCPServers["github"]
	return u.run(server.Command, server.Args...)
}

func TestGuideDoesWhatItSays(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("its time goes to other programs")
	}
	agent.ClaudeCode.Require(t)
	for _, program := range []string{"git", "npm", "dotenvx", "sops"} {
		testenv.Program(t, program)
	}
	page := readFile(t, testenv.Root()+"/docs/guide.md")
	team := newGuideTeam(t, page)
	lead := team.people["lead"]
	for _, step := range stepsOf(page) {
		step.check(t, team.play(step))
		switch {
		case strings.HasPrefix(step.command, "claude mcp add"):
			startMCPServer(lead).ok().prints(team.typed["GITHUB_PERSONAL_ACCESS_TOKEN"] + " []\n")
		case strings.HasPrefix(step.command, "envofs members remove"):
			lead.envofs("refresh").ok()
			lead.envofs("doctor").ok().says("colleague", "STRIPE_KEY")
		}
	}

	// The team has back all that it put in, with the rotation and without the colleague's own value.
	lead.run("cat", ".env").ok().says(
		"STRIPE_KEY="+team.typed["STRIPE_KEY"], "DATABASE_URL=postgres://app:first-CANARY-DB_PASSWORD@db.example.com/shop",
		"SMTP_PASSWORD=mail-CANARY", "SEARCH_KEY=search-CANARY", "MAPS_KEY=maps-CANARY")
	lead.sh(`tail -n 1 ~/team-skills/deploy/SKILL.md; ls -A`).ok().says("Run the tests first.").hides(".envo\n", ".claude")
	lead.sh(`git log -p --all`).ok().hides("CANARY")
}

func readmeExample(t *testing.T) string {
	return regexp.MustCompile("(?s)```sh\n(envofs keygen.*?)\n```").FindStringSubmatch(readFile(t, testenv.Root()+"/README.md"))[1]
}

func TestReadmesFirstExampleWorksAndKeepsTheEnvFile(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("its time goes to other programs")
	}
	agent.ClaudeCode.Require(t)
	testenv.Program(t, "npm")
	const envFile = "STRIPE_KEY=sk_test_CANARYw4Lp7RtY9cNb\n"
	u := newUser(t)
	u = u.with("ENVO_KEY=", pathWith(u, agent.Bin()), noNpmUpdates)
	u.write(".env", envFile)
	u.write("package.json", guidePackage)
	team := &guideTeam{t: t, people: map[string]*user{"": u}}

	var output string
	for line := range strings.SplitSeq(readmeExample(t), "\n") {
		command, _, _ := strings.Cut(line, "#")
		output += team.play(guideStep{command: strings.TrimSpace(command), modelRuns: []agent.Step{agent.Shell("env")}})
	}
	guideStep{command: "the example", shown: []string{"for claude-code", "the tests pass", "STRIPE_KEY=<envofs:STRIPE_KEY>"}}.check(t, output)
	u.run("cat", ".env").ok().prints(envFile)
}
