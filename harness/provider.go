package harness

// A Provider is a source of model credentials. It has an EnvKey or a Path.
type Provider struct {
	Name string
	// EnvKey is the variable that holds its API key.
	EnvKey string
	// Path is the file that holds its login.
	Path string
	// LinkPrefix goes before the absolute target of a link at Path.
	LinkPrefix string
}

// unresolvable leads the kernel to the root directory, and Node's fs.realpath,
// which cancels "root/.." as text, to nowhere.
//
// When its token expires, pi makes a lock beside the real path of its file.
// In a read-only directory it tries that for about a minute. If there is no real
// path it gives up at once. Either way it then reads the file, and the new token.
const unresolvable = "/proc/self/root/.."

// Providers lists the known providers.
var Providers = []Provider{
	{Name: "openai", EnvKey: "OPENAI_API_KEY"},
	{Name: "anthropic", EnvKey: "ANTHROPIC_API_KEY"},
	{Name: "openrouter", EnvKey: "OPENROUTER_API_KEY"},
	{Name: "xai", EnvKey: "XAI_API_KEY"},
	{Name: "groq", EnvKey: "GROQ_API_KEY"},
	{Name: "gemini", EnvKey: "GEMINI_API_KEY"},

	{Name: "claude-code", Path: "~/.claude/.credentials.json"},
	{Name: "codex", Path: "~/.codex/auth.json"},
	{Name: "opencode", Path: "~/.local/share/opencode/auth.json"},
	{Name: "pi", Path: "~/.pi/agent/auth.json", LinkPrefix: unresolvable},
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
