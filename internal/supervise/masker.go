package supervise

import (
	"io"

	"github.com/envofs/envofs/internal/mask"
	"github.com/envofs/envofs/internal/secret"
)

// A masker masks one stream with the values of each moment. It looks for newer ones
// after it has been given some output and before it passes that on, so it knows
// every value that the command can have read.
type masker struct {
	dst   io.Writer
	items []secret.Item
	// first returns the Matcher of those items, which the command's streams share.
	first func() *mask.Matcher

	// A command that prints nothing pays for none of the rest.
	watch   *secret.Watch
	writer  *mask.Writer
	newer   *mask.Matcher // once the values have changed
	earlier []string      // the names that earlier Writers have replaced
}

func (m *masker) Write(p []byte) (int, error) {
	if m.writer == nil {
		m.watch, m.writer = secret.NewWatch(m.items), m.first().NewWriter(m.dst)
	}
	if m.watch.Update() {
		if err := m.changeMatcher(); err != nil {
			return 0, err
		}
	}
	return m.writer.Write(p)
}

func (m *masker) changeMatcher() error {
	tail, err := m.writer.Suspend()
	if err != nil {
		return err
	}
	m.earlier = m.masked()
	former := m.newer
	m.newer = mask.New(secret.Secrets(m.watch.Items()))
	m.writer = m.newer.Resume(m.dst, tail)
	if former != nil {
		former.Close()
	}
	return nil
}

// current returns the items that are being masked.
func (m *masker) current() []secret.Item {
	if m.watch == nil {
		return m.items
	}
	return m.watch.Items()
}

// masked returns the names of the secrets that have been replaced.
func (m *masker) masked() []string {
	if m.writer == nil {
		return nil
	}
	return append(m.writer.Masked(), m.earlier...)
}

func (m *masker) close() {
	if m.watch != nil {
		m.watch.Close()
	}
	if m.newer != nil {
		m.newer.Close()
	}
}
