package agent

import "github.com/envofs/envofs/internal/message"

// Search looks for a word below a directory with the agent's own search tool.
// Codex has none, and is told to use rg. The turn needs [CLI.SearchArgs].
func (c *CLI) Search(word, dir string) Step {
	switch c {
	case Codex:
		return Shell("rg " + message.ForShell(word) + " " + message.ForShell(dir))
	case ClaudeCode:
		return use(tool{"Grep", "pattern"}, word).With("path", dir)
	}
	return use(tool{"grep", "pattern"}, word).With("path", dir)
}

// SearchArgs switch on the search tool of an agent that starts without it.
func (c *CLI) SearchArgs() []string {
	switch c {
	case ClaudeCode:
		return []string{"--tools", "Bash,Read,Skill,Grep"}
	case Pi:
		return []string{"--tools", "bash,read,grep"}
	}
	return nil
}

// Write makes a file with Claude Code's own tool, as its /init does.
func Write(path, content string) Step {
	return use(tool{"Write", "file_path"}, path).With("content", content)
}

func use(t tool, argument string) Step {
	return Step{call: func(*CLI, string) call { return call{t, argument} }}
}
