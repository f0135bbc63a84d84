// Package harness is the tables of agent harnesses and model providers.
// Adding one is adding a row.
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
	// ContextFile is read into every prompt.
	ContextFile string
	// HomeSkillsDir, below the home directory, is read whatever the workdir.
	// It is set where that is not SkillsDir.
	HomeSkillsDir string
	// RulesFile is read beside a ContextFile that is the user's own.
	RulesFile string
	// FrontMatterRule is a context file that needs front matter to be loaded.
	FrontMatterRule string
	// IgnoreFile must exist for the harness to start in a read-only directory.
	IgnoreFile string
	// SandboxDirs must exist for it to run a command in one.
	SandboxDirs []string

	// Commands are the names that start the harness.
	Commands []string
	// Package is the npm package that npx starts it from.
	Package string
	// Processes are the names that its processes show in /proc. Without any,
	// the guard cannot tell the harness from the user.
	Processes []string
	// Marker is a variable that it sets for the commands that it runs.
	Marker string
	// NoSnapshotArgs stop the harness from saving its environment to disk.
	NoSnapshotArgs []string
	// NoDaemonFlag stops it from leaving its environment with a process that
	// outlives it. It may be given once, and not with RemoteFlag.
	NoDaemonFlag, RemoteFlag string
	// Transcripts are where it keeps conversations. One that starts with a
	// variable counts only if that is set.
	Transcripts []string
}

// All lists the known harnesses.
var All = []Harness{
	{
		Name: "claude-code", SkillsDir: ".claude/skills", ContextFile: "CLAUDE.md", RulesFile: ".claude/rules/envo.md",
		Commands: []string{"claude"}, Package: "@anthropic-ai/claude-code", Processes: []string{"claude", "claude.exe"},
		Marker: "CLAUDECODE", Transcripts: []string{"~/.claude", "~/.claude.json", "$CLAUDE_CONFIG_DIR"},
	},
	{
		Name: "codex", SkillsDir: ".agents/skills", ContextFile: "AGENTS.md", SandboxDirs: []string{".git", ".codex", ".aws"},
		Commands: []string{"codex"}, Package: "@openai/codex", Processes: []string{"codex"},
		NoSnapshotArgs: []string{"-c", "features.shell_snapshot=false"}, NoDaemonFlag: "--no-daemon", RemoteFlag: "--remote",
		Marker: "CODEX_THREAD_ID", Transcripts: []string{"~/.codex", "$CODEX_HOME"},
	},
	{
		Name: "opencode", SkillsDir: ".opencode/skills", ContextFile: "AGENTS.md", IgnoreFile: ".opencode/.gitignore",
		HomeSkillsDir: ".config/opencode/skills",
		Commands:      []string{"opencode"}, Package: "opencode-ai", Processes: []string{"opencode", "opencode.exe"},
		Marker: "OPENCODE_PID", Transcripts: []string{"~/.local/share/opencode", "$XDG_DATA_HOME/opencode"},
	},
	{
		Name: "pi", SkillsDir: ".pi/skills", ContextFile: "AGENTS.md", HomeSkillsDir: ".pi/agent/skills",
		Commands: []string{"pi"}, Package: "@mariozechner/pi-coding-agent", Processes: []string{"pi"},
		Marker: "PI_CODING_AGENT", Transcripts: []string{"~/.pi/agent", "$PI_CODING_AGENT_DIR"},
	},
	{
		Name: "cursor", SkillsDir: ".cursor/skills", ContextFile: ".cursor/rules/envo.md", FrontMatterRule: ".cursor/rules/envo.mdc",
		Commands: []string{"cursor-agent"},
	},
	{
		Name: "hermes", SkillsDir: "~/.hermes/skills", ContextFile: "AGENTS.md",
		Commands: []string{"hermes"},
	},
	{ // its processes are all called "node"
		Name: "gemini-cli", SkillsDir: ".gemini/skills", ContextFile: "GEMINI.md",
		Commands: []string{"gemini"}, Package: "@google/gemini-cli",
		Marker: "GEMINI_CLI", Transcripts: []string{"~/.gemini"},
	},
	{ // its process is called "MainThread", like that of any program on a recent Node.js
		Name: "copilot", SkillsDir: ".github/skills", ContextFile: "AGENTS.md", HomeSkillsDir: ".copilot/skills",
		Commands: []string{"copilot"}, Package: "@github/copilot",
		Marker: "COPILOT_CLI", Transcripts: []string{"~/.copilot"},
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
	if h, known = find(func(h Harness) bool { return h.Name == name }); !known {
		h.Name = name
	}
	return h, known
}

// ByProcess returns the harness whose processes have that name.
func ByProcess(name string) (Harness, bool) {
	return find(func(h Harness) bool { return slices.Contains(h.Processes, name) })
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
