package doctor

import "testing"

func TestDenyRulesThatCoverTheMount(t *testing.T) {
	t.Setenv("HOME", "/home/dev")
	for rule, want := range map[string]bool{
		"Read(**/.env*)": true, "Read(.env*)": true, "Read(./.env*)": true, "Read(/.env*)": true, "Read(**/*env*)": true,
		"Read(.envo/**)": true, "Read(//**/.env*)": true, "Read(~/**/.env*)": true, "Read(~/work/.*)": true,

		"Read(**/.env)": false, "Read(**/.env.*)": false, "Edit(**/.env*)": false, "Read(src/.env*)": false,
		"Read(~/.env*)": false, "Read(.envo/secrets/**)": false, "Read([)": false, "Read()": false,
	} {
		if got := coversMount(rule, "/home/dev/work"); got != want {
			t.Errorf("%s: got %v", rule, got)
		}
	}
}
