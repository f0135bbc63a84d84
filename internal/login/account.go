package login

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/envofs/envofs/internal/disk"
)

// account returns a short hash for each login in file whose user can be told,
// separated by spaces.
func (c capture) account(file credentialFile) string {
	var accounts []string
	for _, e := range file.entries {
		if c.wanted.Provider == "claude-code" && !e.incidental {
			e.account = claudeCodeAccount(filepath.Dir(c.path))
		}
		if e.account != "" && !e.incidental {
			accounts = append(accounts, fmt.Sprintf("%.8x", sha256.Sum256([]byte(e.name+"\n"+e.account))))
		}
	}
	return strings.Join(accounts, " ")
}

// sameAccounts reports whether every account of before is still there.
func sameAccounts(before, now string) bool {
	return !slices.ContainsFunc(strings.Fields(before), func(account string) bool {
		return !slices.Contains(strings.Fields(now), account)
	})
}

// claudeCodeAccount reads Claude Code's settings, because its tokens are opaque.
// They lie beside ~/.claude, or inside a directory that CLAUDE_CONFIG_DIR named.
func claudeCodeAccount(configDir string) string {
	if configDir == disk.ExpandHome("~/.claude") {
		configDir = filepath.Dir(configDir)
	}
	var settings struct {
		OAuthAccount struct{ AccountUUID, OrganizationUUID string }
	}
	_ = disk.ReadJSON(filepath.Join(configDir, ".claude.json"), &settings) // no account can be told then
	return settings.OAuthAccount.AccountUUID + settings.OAuthAccount.OrganizationUUID
}
