package pack

// isBox reports whether a file of a pack is a box whose digest the record holds.
func isBox(path string) bool { return path == secretsFile || path == authFile }

// openExtensions completes a pack whose record and variables have been read, with
// the content that envofs adds to the format.
func (p *Pack) openExtensions(trust manifestTrust) error {
	p.applyMarks(trust)
	return p.applyBindings()
}
