package secret

import (
	"bytes"
	"slices"
	"strings"

	"github.com/envofs/envofs/internal/inplace"
)

// isPlaceSetting accepts a cloud's region, a time zone or a locale. A password
// could have any of their shapes, so the name has to say the same.
func isPlaceSetting(name string, value []byte) bool {
	switch name[strings.LastIndexByte(name, '_')+1:] {
	case "REGION":
		return isRegion(value)
	case "ZONE":
		return isRegion(value) || isTimeZone(value)
	case "TZ", "TIMEZONE":
		return isTimeZone(value)
	case "LANG", "LANGUAGE", "LOCALE":
		return isLocale(value)
	}
	return strings.HasPrefix(name, "LC_") && isLocale(value)
}

// isRegion accepts such names as us-east-1, europe-west4-a and westeurope.
func isRegion(text []byte) bool {
	const longest = len("northamerica-northeast10-a")
	return len(text) <= longest && isWordsWithANumber(text, func(c byte) bool { return inplace.IsLower(c) || c == '-' })
}

// timeZoneAreas start the names of the IANA database.
var timeZoneAreas = []string{
	"Africa/", "America/", "Antarctica/", "Arctic/", "Asia/", "Atlantic/", "Australia/", "Europe/", "Indian/", "Pacific/", "Etc/", "US/",
}

func isTimeZone(text []byte) bool {
	const longest = len("America/Argentina/ComodRivadavia")
	inArea := slices.ContainsFunc(timeZoneAreas, func(area string) bool { return inplace.HasPrefix(text, area) })
	return inArea && len(text) <= longest &&
		isWordsWithANumber(text, func(c byte) bool { return inplace.IsLetter(c) || strings.IndexByte("/_+-", c) >= 0 })
}

// isWordsWithANumber accepts bytes of a class, with at most one number of up to two digits after the first.
func isWordsWithANumber(text []byte, class func(byte) bool) bool {
	words := inplace.LeadingRun(text, class)
	digits := inplace.LeadingRun(text[words:], inplace.IsDigit)
	rest := text[words+digits:]
	return words > 0 && digits <= 2 && inplace.LeadingRun(rest, class) == len(rest)
}

// isLocale accepts such names as pt-BR and de_DE.UTF-8.
func isLocale(text []byte) bool {
	name, charset, hasCharset := bytes.Cut(text, []byte("."))
	if hasCharset && !bytes.EqualFold(charset, []byte("utf-8")) && !bytes.EqualFold(charset, []byte("utf8")) {
		return false
	}
	return len(name) == len("de_DE") && inplace.ConsistsOf(name[:2], inplace.IsLower) &&
		(name[2] == '_' || name[2] == '-') && inplace.ConsistsOf(name[3:], inplace.IsUpper)
}
