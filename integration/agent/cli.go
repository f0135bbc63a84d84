package agent

import (
	"regexp"
	"strings"
)

// A CLI is an agent: how to start it, and what it calls its tools.
type CLI struct {
	Harness string // its name for envofs's --harness
	Program string // its name on PATH

	args        []string          // start one turn
	terminal    bool              // it needs one, and stays until it is told to quit
	keyVariable string            // takes an API key
	env         []string          // $URL stands for the model and $DIR for the workdir
	files       map[string]string // settings below HOME, with the same placeholders

	shell tool
	read  tool // none: the agent reads files with cat
	skill tool // none: the agent reads the skill's file, which skillPath finds in its prompt

	skillPath func(prompt, name string) string
}

// A tool takes one argument.
type tool struct{ name, parameter string }

// All lists the agents that the tests run.
var All = []*CLI{ClaudeCode, Codex, OpenCode, Pi}

// ClaudeCode may run commands, read files and load skills without asking.
var ClaudeCode = &CLI{
	Harness:     "claude-code",
	Program:     "claude",
	args:        []string{"-p", "hi", "--model", "claude-sonnet-4-5", "--allowedTools", "Bash Read Skill"},
	keyVariable: "ANTHROPIC_API_KEY",
	env: []string{
		"ANTHROPIC_BASE_URL=$URL",
		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1",
		"DISABLE_AUTOUPDATER=1",
		"DISABLE_TELEMETRY=1",
	},
	shell: tool{"Bash", "command"},
	read:  tool{"Read", "file_path"},
	skill: tool{"Skill", "skill"},
}

// Codex runs commands in its sandbox, where they may write to the workdir and
// have no network.
var Codex = &CLI{
	Harness:     "codex",
	Program:     "codex",
	args:        []string{"exec", "--skip-git-repo-check", "hi"},
	keyVariable: "CODEX_API_KEY",
	env:         []string{"CODEX_REFRESH_TOKEN_URL_OVERRIDE=$URL/oauth/token"},
	files:       map[string]string{".codex/config.toml": codexConfig},
	shell:       tool{"exec_command", "cmd"},
	skillPath: func(prompt, name string) string {
		// The path starts with a short name for its root, which another line explains.
		root, rest, _ := strings.Cut(submatch(prompt, `- `+regexp.QuoteMeta(name)+`: .*\(file: (.*)\)`), "/")
		return submatch(prompt, "- `"+regexp.QuoteMeta(root)+"` = `(.*)`") + "/" + rest
	},
}

// InteractiveCodex is Codex on a terminal, where it runs its tools in a shared
// daemon unless it is told not to. It always has an API key.
var InteractiveCodex = func() *CLI {
	c := *Codex
	c.args, c.terminal = []string{"hi"}, true
	c.files = map[string]string{
		".codex/config.toml": codexConfig,
		".codex/auth.json":   `{"OPENAI_API_KEY":"` + APIKey + `"}`,
	}
	return &c
}()

const codexConfig = `
model = "mock"
model_provider = "mock"
sandbox_mode = "workspace-write"
chatgpt_base_url = "$URL/backend-api/"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false
features.apps = false
projects."$DIR".trust_level = "trusted"

[model_providers.mock]
name = "mock"
base_url = "$URL/v1"
wire_api = "responses"
requires_openai_auth = true
`

// OpenCode talks to its OpenAI provider. With a login in place of a key it
// calls chatgpt.com, which reaches the model through [Model.ProxyEnv].
var OpenCode = &CLI{
	Harness:     "opencode",
	Program:     "opencode",
	args:        []string{"run", "-m", "openai/gpt-5.5", "--title", "t", "hi"},
	keyVariable: "OPENAI_API_KEY",
	env: []string{
		`OPENCODE_CONFIG_CONTENT={"share":"disabled","permission":"allow","provider":{"openai":{"options":{"baseURL":"$URL/v1"}}}}`,
		"OPENCODE_DISABLE_AUTOUPDATE=1",
		"OPENCODE_DISABLE_MODELS_FETCH=1",
		"OPENCODE_DISABLE_LSP_DOWNLOAD=1",
	},
	shell: tool{"bash", "command"},
	read:  tool{"read", "filePath"},
	skill: tool{"skill", "name"},
}

// Pi talks to its Anthropic provider. It trusts the workdir, or it would load no skill from there.
var Pi = &CLI{
	Harness:     "pi",
	Program:     "pi",
	args:        []string{"--provider", "anthropic", "--model", "claude-sonnet-4-5", "-p", "hi"},
	keyVariable: "ANTHROPIC_API_KEY",
	env:         []string{"PI_OFFLINE=1", "PI_TELEMETRY=0", "PI_SKIP_VERSION_CHECK=1"},
	files: map[string]string{
		".pi/agent/models.json": `{"providers":{"anthropic":{"baseUrl":"$URL"}}}`,
		".pi/agent/trust.json":  `{"$DIR":true}`,
	},
	shell: tool{"bash", "command"},
	read:  tool{"read", "path"},
	skillPath: func(prompt, name string) string {
		return submatch(prompt, `(?s)<name>`+regexp.QuoteMeta(name)+`</name>.*?<location>(.*?)</location>`)
	},
}

// submatch returns the pattern's first group in text, or "".
func submatch(text, pattern string) string {
	if groups := regexp.MustCompile(pattern).FindStringSubmatch(text); groups != nil {
		return groups[1]
	}
	return ""
}
