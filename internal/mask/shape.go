package mask

import (
	"regexp"
	"strings"
	"sync"
)

var credentialShape = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(strings.Join([]string{
		`\b(sk-|[sr]k_(live|test)_|whsec_|gh[opsur]_|github_pat_|glpat-|xox[abeprs]-|xai-|gsk_|AIza|ya29\.)[\w-]{12}`,
		`\b(hf|npm)_[A-Za-z0-9]{30}`,
		`\b(AKIA|ASIA)[A-Z0-9]{16}\b`,
		`\beyJ[\w-]{8,}\.[\w-]{8,}\.`, // a JWT
		`-----BEGIN [A-Z ]*PRIVATE KEY`,
		`://[^/:@\s]*:[^/@\s]+@`, // a password in a URL
		`\b(Bearer|Basic) [\w+/=.-]{16}`,
	}, "|"))
})

// LooksLikeCredential goes by well-known shapes, for a value that no pack has.
func LooksLikeCredential(text string) bool { return credentialShape().MatchString(text) }
