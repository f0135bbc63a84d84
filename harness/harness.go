// Package harness is the tables of agent harnesses and model providers.
// Adding one is adding a row. A login file also needs a reader in internal/login.
package harness

import (
	"slices"
	"strings"
)

// A Harness is an agent program, and where it looks for what a pack brings.
// Paths are relative to the workdir, unless they start with "~/".
type Harness struct {
	Name string
	// SkillsDir holds one directory for each skill.
	SkillsDir string
	// ContextFile is read into every prompt. Its name is the project's to use, so
	// only the view of `envofs mount` has it.
	ContextFile string
	// HomeSkillsDir, below the home directory, is read whatever the workdir.
	// It is set where that is not SkillsDir.
	HomeSkillsDir string
	// RulesFile is read into every prompt too, and displaces nothing.
	RulesFile string
	// FrontMatterRule is a context file that needs front matter to be loaded.
	FrontMatterRule string
	// IgnoreFile must exist for the harness to start in a read-only directory.
	IgnoreFile string
	// SandboxDirs must exist for it to run a command in one.
	SandboxDirs []string
	// PermissionFiles may have rules, in Claude Code's form, that deny it a path.
	PermissionFiles []string

	// Commands are the names that start the harness, and that its process may have.
	Commands []string
	// Alias also starts it, but is too common a name to go by anywhere else.
	Alias string
	// Packages are the npm packages that hold it.
	Packages []string
	// Processes are the names that its processes are known to show in /proc.
	// Without any, the guard may fail to tell the harness from the user.
	Processes []string
	// Executables are patterns for the end of its program's path.
	Executables []string
	// Markers are variables that it sets for the commands that it runs.
	Markers []string

	// ModelVariables are what it reads to reach its model. They are the only
	// secrets that its own process gets unasked.
	ModelVariables []string
	// ShellPrefix is a variable that names a program to run its commands through.
	ShellPrefix string
	// SavesVariables is set if it writes a command's variables to disk from
	// inside that command. Its shell must then never hold a secret.
	SavesVariables bool
	// SkillFlag names a directory of skills on its command line. It is set for a
	// harness that does not load SkillsDir in a project that it does not trust.
	SkillFlag string
	// Subcommands are the first arguments that take no SkillFlag.
	Subcommands []string
	// NoSnapshotArgs stop it from replaying a saved environment over a command's.
	NoSnapshotArgs []string
	// WithholdArgs keep its variable NAME from its commands. They are set for a
	// harness whose model may choose a shell that envofs cannot enter.
	WithholdArgs []string
	Daemon       Daemon
	// Transcripts are where it keeps conversations. One that starts with a
	// variable counts only if that is set.
	Transcripts []string
}

// A Daemon is a process that outlives a harness and runs the commands of its
// later sessions, in the environment of the first.
type Daemon struct {
	// The harness has one from the version Since on, which Package holds.
	Since, Package string
	// Off is the flag that does without it.
	Off string
	// Unless are the flags and subcommands that do not go with Off.
	Unless []string
}

var claudeVariables = []string{
	"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_BASE_URL", "ANTHROPIC_CUSTOM_HEADERS",
	"ANTHROPIC_MODEL", "AWS_BEARER_TOKEN_BEDROCK", "ANTHROPIC_FOUNDRY_API_KEY",
}

// anyProvider is for a harness that talks to whichever provider it has a key for.
var anyProvider = []string{
	"OPENAI_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_OAUTH_TOKEN", "OPENROUTER_API_KEY", "XAI_API_KEY", "GROQ_API_KEY", "GEMINI_API_KEY",
	"GOOGLE_GENERATIVE_AI_API_KEY", "MISTRAL_API_KEY", "DEEPSEEK_API_KEY", "OPENCODE_API_KEY",
}

// All lists the known harnesses.
var All = []Harness{
	{
		Name: "claude-code", SkillsDir: ".claude/skills", ContextFile: "CLAUDE.md", RulesFile: ".claude/rules/envo.md",
		PermissionFiles: []string{
			".claude/settings.json", ".claude/settings.local.json", "~/.claude/settings.json", "/etc/claude-code/managed-settings.json",
		},
		Commands: []string{"claude"}, Packages: []string{"@anthropic-ai/claude-code"}, Processes: []string{"claude", "claude.exe"},
		Executables: []string{"claude/versions/*"}, Markers: []string{"CLAUDECODE"},
		ModelVariables: claudeVariables, ShellPrefix: "CLAUDE_CODE_SHELL_PREFIX",
		Transcripts: []string{"~/.claude", "~/.claude.json", "$CLAUDE_CONFIG_DIR"},
	},
	{
		Name: "codex", SkillsDir: ".agents/skills", ContextFile: "AGENTS.md", SandboxDirs: []string{".git", ".codex", ".aws"},
		Commands: []string{"codex"}, Packages: []string{"@openai/codex"}, Processes: []string{"codex"},
		Executables: []string{"codex-*-unknown-linux-*", "codex-*-apple-darwin"}, Markers: []string{"CODEX_THREAD_ID"},
		ModelVariables: []string{"OPENAI_API_KEY", "CODEX_API_KEY", "OPENAI_BASE_URL"},
		NoSnapshotArgs: []string{"-c", "features.shell_snapshot=false"},
		WithholdArgs:   []string{"-c", `shell_environment_policy.set.NAME=""`},
		Daemon: Daemon{
			Since: "0.156.0", Package: "@openai/codex", Off: "--no-daemon", Unless: []string{"--remote", "queue", "agents", "remote-control"},
		},
		Transcripts: []string{"~/.codex", "$CODEX_HOME"},
	},
	{
		Name: "opencode", SkillsDir: ".opencode/skills", ContextFile: "AGENTS.md", IgnoreFile: ".opencode/.gitignore",
		HomeSkillsDir: ".config/opencode/skills",
		Commands:      []string{"opencode", "opencode2"}, Packages: []string{"opencode-ai", "@opencode/cli"}, Processes: []string{"opencode", "opencode.exe"},
		Markers: []string{"OPENCODE_PID", "OPENCODE"}, ModelVariables: anyProvider,
		Daemon:      Daemon{Since: "2.0.0", Package: "@opencode/cli", Off: "--standalone", Unless: []string{"--server", "service", "reload", "pair", "serve"}},
		Transcripts: []string{"~/.local/share/opencode", "$XDG_DATA_HOME/opencode"},
	},
	{
		Name: "pi", SkillsDir: ".pi/skills", ContextFile: "AGENTS.md", HomeSkillsDir: ".pi/agent/skills",
		Commands: []string{"pi"}, Packages: []string{"@earendil-works/pi-coding-agent", "@mariozechner/pi-coding-agent"},
		Processes: []string{"pi", "pi-rpc"}, Markers: []string{"PI_CODING_AGENT"}, ModelVariables: anyProvider,
		SkillFlag: "--skill", Subcommands: []string{"install", "remove", "uninstall", "update", "list", "config", "auth", "mcp"},
		Transcripts: []string{"~/.pi/agent", "$PI_CODING_AGENT_DIR"},
	},
	{
		Name: "cursor", SkillsDir: ".cursor/skills", ContextFile: ".cursor/rules/envo.md",
		RulesFile: ".cursor/rules/envo.md", FrontMatterRule: ".cursor/rules/envo.mdc",
		Commands: []string{"cursor-agent"}, Alias: "agent", Executables: []string{"cursor-agent/versions/*/*"},
		Markers: []string{"CURSOR_AGENT"}, ModelVariables: []string{"CURSOR_API_KEY"},
	},
	{
		Name: "hermes", SkillsDir: "~/.hermes/skills", ContextFile: "AGENTS.md",
		Commands: []string{"hermes"}, Markers: []string{"HERMES_AGENT"}, ModelVariables: anyProvider, SavesVariables: true,
	},
	{
		Name: "gemini-cli", SkillsDir: ".gemini/skills", ContextFile: "GEMINI.md",
		Commands: []string{"gemini"}, Packages: []string{"@google/gemini-cli"}, Markers: []string{"GEMINI_CLI"},
		ModelVariables: []string{"GEMINI_API_KEY", "GOOGLE_API_KEY"}, Transcripts: []string{"~/.gemini"},
	},
	{
		Name: "copilot", SkillsDir: ".github/skills", ContextFile: "AGENTS.md", HomeSkillsDir: ".copilot/skills",
		Commands: []string{"copilot"}, Packages: []string{"@github/copilot"}, Markers: []string{"COPILOT_CLI"},
		ModelVariables: []string{"COPILOT_GITHUB_TOKEN", "GH_TOKEN", "GITHUB_TOKEN"}, Transcripts: []string{"~/.copilot"},
	},
	{Name: "devin"},
	{Name: "shell"},
	{Name: "custom"},
}

// Named returns the harness of that name. An unknown one has only its name,
// and so gets only the canonical paths.
func Named(name string) (h Harness, known bool) {
	if name == "claude" {
		name = "claude-code"
	}
	h, known = find(func(h Harness) bool { return h.Name == name })
	if !known {
		h.Name = name
	}
	return h, known
}

// Names lists the names of the known harnesses.
func Names() []string {
	names := make([]string, len(All))
	for i, h := range All {
		names[i] = h.Name
	}
	return names
}

// SkillsInHome reports whether h reads its skills from outside the workdir.
func (h Harness) SkillsInHome() bool { return strings.HasPrefix(h.SkillsDir, "~/") }

// Unrecognisable reports whether h is an agent on this machine whose processes
// cannot be told from the user's.
func (h Harness) Unrecognisable() bool {
	_, known := Named(h.Name)
	return len(h.Processes) == 0 && (len(h.Commands) > 0 || !known && h.Name != "")
}

func find(match func(Harness) bool) (Harness, bool) {
	if i := slices.IndexFunc(All, match); i >= 0 {
		return All[i], true
	}
	return Harness{}, false
}
