package shape

// Prefixes returns the texts that the tokens of well-known issuers start with.
func Prefixes() (prefixes []string) {
	for _, known := range tokenShapes {
		prefixes = append(prefixes, known.prefixes...)
	}
	return prefixes
}
