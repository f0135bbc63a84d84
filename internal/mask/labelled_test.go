package mask

import (
	"fmt"
	"strings"
	"testing"
)

func TestShortSecretIsMaskedAfterItsName(t *testing.T) {
	m := matcher(t, "DB_PASSWORD", "hunter2", "PIN", "4711")
	for _, layout := range []string{
		"%s=%s\n", `declare -x %s="%s"`, "+ %s='%s'", "  %s: '%s',", `%s: "%s"`, "%s: %s\n",
		"{'%s': '%s'}", `{"%s": "%s"}`, `{"%s":"%s"}`, `"{\"%s\": \"%s\"}"`, `"{\"%s\":\"%s\"}"`, `"%s=\"%s\""`,
	} {
		for name, value := range map[string]string{"DB_PASSWORD": "hunter2", "PIN": "4711"} {
			expectAtEverySplit(t, m, fmt.Sprintf(layout, name, value), fmt.Sprintf(layout, name, "<envofs:"+name+">"))
		}
	}
	found := findings(t, m, strings.NewReader("hunter2\nPIN=4711\n"))
	if len(found) != 1 || found[0] != (Finding{"PIN", 2, 12}) {
		t.Errorf("found %v", found)
	}
}

func TestShortValueIsLeftAloneWithoutANameThatSuggestsASecret(t *testing.T) {
	m := matcher(t, "DB_PASSWORD", "hunter2", "APP_TITLE", "shop", "USE_TOKEN", "1")
	const text = "hunter2 OTHER=hunter2 DB_PASSWORD=other APP_TITLE=shop USE_TOKEN=1\n"
	expectAtEverySplit(t, m, text, text)
}
