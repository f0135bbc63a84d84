package secret

import (
	"bytes"
	"slices"
	"strings"
	"sync"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/inplace"
	"github.com/envofs/envofs/internal/secret/shape"
	"github.com/envofs/envofs/pack"
)

// IsPlain reports whether a variable is configuration, which may be shown.
func IsPlain(v pack.Var) bool {
	scratch.Lock()
	defer scratch.Unlock()
	var plain bool
	crypto.Discreetly(func() {
		plain = IsPlainValue(v, v.Value.AppendTo(&scratch.value))
		scratch.value.Truncate(0)
	})
	return plain
}

// scratch is where IsPlain opens a value. Mapping and locking new memory for
// each variable would cost far more than judging it.
var scratch struct {
	sync.Mutex
	value crypto.Secret
}

// IsPlainValue is IsPlain for a caller that has already opened v's value.
func IsPlainValue(v pack.Var, value []byte) bool {
	switch {
	case v.NeverPlain():
		return false
	case v.Mark != pack.Unmarked:
		return v.Mark == pack.MarkedPlain
	case isStockWord(value):
		// Even as a password: masking "postgres" wherever it stands would
		// corrupt the output, and tell its reader what the password is.
		return true
	case hasPublicPrefix(v.Name):
		return !shape.NameSuggestsSecret(v.Name) && !shape.HoldsCredential(value)
	case isNumber(v.Name, value), isAddress(value), isBareURL(value), isMailSetting(v.Name, value), isPlaceSetting(v.Name, value):
		return !shape.NameSuggestsSecret(v.Name)
	}
	return false
}

// stockWords are values that say nothing about whoever chose them.
var stockWords = []string{
	"true", "false", "yes", "no", "on", "off", "none", "null", "auto", "always", "never", "default",
	"enabled", "disabled", "required", "optional", "require", "disable", "strict", "standard", "standalone",
	"dev", "development", "test", "testing", "stage", "staging", "prod", "production", "preview", "sandbox",
	"local", "localhost", "release", "nightly", "stable", "latest", "main", "master", "public", "private", "internal", "external",
	"trace", "debug", "verbose", "info", "information", "notice", "warn", "warning", "error", "critical", "fatal", "silent",
	"json", "text", "pretty", "console", "stdout", "stderr", "file", "filesystem", "memory", "database", "sync", "cookie",
	"postgres", "postgresql", "pgsql", "mysql", "mariadb", "sqlite", "sqlite3", "mongodb", "redis", "memcached",
	"rabbitmq", "kafka", "elasticsearch", "opensearch", "clickhouse", "minioadmin", "docker", "kubernetes",
	"http", "https", "smtp", "tcp", "tls", "ssl", "utc", "utf8", "utf-8", "utf8mb4", "c.utf-8", "en_us.utf-8", "en", "en-us",
	"root", "admin", "user", "guest", "password", "changeme", "example",
}

func isStockWord(value []byte) bool {
	return slices.ContainsFunc(stockWords, func(word string) bool {
		return len(word) == len(value) && bytes.EqualFold(value, []byte(word))
	})
}

// publicPrefixes mark the variables that a framework builds into what it sends to browsers and apps.
var publicPrefixes = []string{
	"NEXT_PUBLIC_", "NUXT_PUBLIC_", "EXPO_PUBLIC_", "PUBLIC_", "VITE_", "REACT_APP_", "VUE_APP_", "GATSBY_", "STORYBOOK_",
}

func hasPublicPrefix(name string) bool {
	return slices.ContainsFunc(publicPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// isNumber accepts a decimal number that a program could hold as one. As many
// digits as a card has may be a key, unless the name says that they identify something.
func isNumber(name string, value []byte) bool {
	mostDigits := 15
	if strings.HasSuffix(name, "_ID") {
		mostDigits = 20
	}
	whole, fraction, hasPoint := bytes.Cut(bytes.TrimPrefix(value, []byte("-")), []byte("."))
	return len(whole)+len(fraction) <= mostDigits && inplace.ConsistsOf(whole, inplace.IsDigit) && (!hasPoint || inplace.ConsistsOf(fraction, inplace.IsDigit))
}

// isAddress accepts an IP address or a domain name, and any host with a port.
func isAddress(value []byte) bool {
	// Some keys are written in lower case with a dot. Nobody names a host like that.
	const longestWord = 20
	host, hasPort := cutPort(value)
	if isIP(value) || isIP(host) {
		return true
	}
	return isHostName(host) && inplace.LongestRun(host, inplace.IsAlphanumeric) <= longestWord && (hasPort || hasTopLevelDomain(host))
}

// isBareURL accepts a URL with no user, path, query or fragment.
func isBareURL(value []byte) bool {
	scheme, rest, _ := bytes.Cut(value, []byte("://"))
	host, _ := cutPort(bytes.TrimSuffix(rest, []byte("/")))
	return isScheme(scheme) && (isIP(host) || isHostName(host))
}

// isMailSetting goes by the name too, since password@host looks the same.
func isMailSetting(name string, value []byte) bool {
	mailbox, host, _ := bytes.Cut(value, []byte("@"))
	return strings.Contains(name, "MAIL") && isHostName(mailbox) && isHostName(host) && hasTopLevelDomain(host)
}

func cutPort(address []byte) (host []byte, hasPort bool) {
	colon := bytes.LastIndexByte(address, ':')
	if port := address[colon+1:]; colon > 0 && len(port) <= len("65535") && inplace.ConsistsOf(port, inplace.IsDigit) {
		return address[:colon], true
	}
	return address, false
}

func isScheme(text []byte) bool {
	return inplace.ConsistsOf(text, isSchemeByte) && inplace.IsLetter(text[0])
}

func isSchemeByte(c byte) bool { return inplace.IsAlphanumeric(c) || c == '+' || c == '-' || c == '.' }

func isHostName(text []byte) bool {
	const longest = 253
	return len(text) <= longest && inplace.ConsistsOf(text, func(c byte) bool { return inplace.IsLower(c) || inplace.IsDigit(c) || c == '-' || c == '_' || c == '.' })
}

func hasTopLevelDomain(host []byte) bool {
	dot := bytes.LastIndexByte(host, '.')
	domain := host[dot+1:]
	return dot > 0 && 2 <= len(domain) && len(domain) <= len("localdomain") && inplace.ConsistsOf(domain, inplace.IsLower)
}

// isIP does without net/netip, which would need the value in a string.
func isIP(text []byte) bool {
	if bytes.Count(text, []byte(".")) == 3 {
		return inplace.LongestRun(text, inplace.IsDigit) <= 3 && inplace.ConsistsOf(text, func(c byte) bool { return inplace.IsDigit(c) || c == '.' })
	}
	text = bytes.TrimSuffix(bytes.TrimPrefix(text, []byte("[")), []byte("]"))
	colons := bytes.Count(text, []byte(":"))
	return (colons == 7 || colons < 7 && bytes.Contains(text, []byte("::"))) &&
		inplace.LongestRun(text, inplace.IsHexDigit) <= 4 && inplace.ConsistsOf(text, func(c byte) bool { return inplace.IsHexDigit(c) || c == ':' })
}
