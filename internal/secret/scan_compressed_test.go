package secret

import (
	"compress/gzip"
	"io"
	"strings"
	"testing"
)

func gzipped(t *testing.T, text string) string {
	var out strings.Builder
	w := gzip.NewWriter(&out)
	_, _ = io.WriteString(w, text)
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestGzipIsUnpackedAndOtherCompressionIsListed(t *testing.T) {
	log := gzipped(t, strings.Repeat("an ordinary line\n", 100)+value)
	if strings.Contains(log, value) {
		t.Fatal("the value is not compressed")
	}
	s := inTree(t, map[string]string{
		"a.gz": log, "b.zst": "\x28\xb5\x2f\xfd...", "c.zip": "PK\x03\x04" + value, "d.gz.gz": gzipped(t, log), "e-cut.gz": log[:20], "f": "\x1f",
	})
	s.Path(".")
	expect(t, s.Report.Findings, Finding{"PASS", "./a.gz", 101, 1700, false}, Finding{"PASS", "./c.zip", 1, 4, false})
	const advice = "; unpack it, and scan that"
	expect(t, s.Report.Skipped, Omission{"./b.zst", "it is compressed with zstd" + advice},
		Omission{"./c.zip", "it is compressed with zip" + advice}, Omission{"./d.gz.gz", "it is compressed with gzip" + advice})
	expect(t, s.Report.Unreadable, Omission{"./e-cut.gz", "unexpected EOF"})
}
