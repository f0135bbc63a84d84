package harness

// A Provider is a source of model credentials. It has an EnvKey or a Path.
type Provider struct {
	Name string
	// EnvKey is the variable that holds its API key.
	EnvKey string
	// Path is the file that holds its login.
	Path string
	// Moved is where the harness keeps that file instead, if the variable at its start is set.
	Moved string
	// Locks is set if the harness cannot read that file without making a
	// directory beside it, under the file's real path with ".lock" added.
	Locks bool
	// ReadsAtStart is set for a harness that opens that file so many times as it
	// starts, and after that only when its token was refused.
	ReadsAtStart int
}

// Providers lists the known providers.
var Providers = []Provider{
	{Name: "openai", EnvKey: "OPENAI_API_KEY"},
	{Name: "anthropic", EnvKey: "ANTHROPIC_API_KEY"},
	{Name: "openrouter", EnvKey: "OPENROUTER_API_KEY"},
	{Name: "xai", EnvKey: "XAI_API_KEY"},
	{Name: "groq", EnvKey: "GROQ_API_KEY"},
	{Name: "gemini", EnvKey: "GEMINI_API_KEY"},

	{Name: "claude-code", Path: "~/.claude/.credentials.json", Moved: "$CLAUDE_CONFIG_DIR/.credentials.json"},
	{Name: "codex", Path: "~/.codex/auth.json", Moved: "$CODEX_HOME/auth.json", ReadsAtStart: 4},
	{Name: "opencode", Path: "~/.local/share/opencode/auth.json", Moved: "$XDG_DATA_HOME/opencode/auth.json"},
	{Name: "pi", Path: "~/.pi/agent/auth.json", Moved: "$PI_CODING_AGENT_DIR/auth.json", Locks: true},
	{Name: "gemini-cli", Path: "~/.gemini/oauth_creds.json"},
}

// ProviderNamed returns the provider of that name.
func ProviderNamed(name string) (p Provider, known bool) {
	for _, p := range Providers {
		if p.Name == name {
			return p, true
		}
	}
	return Provider{Name: name}, false
}

// ProviderNames lists the names of the known providers.
func ProviderNames() (names []string) {
	for _, p := range Providers {
		names = append(names, p.Name)
	}
	return names
}
