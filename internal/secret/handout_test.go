package secret_test

import (
	"encoding/base64"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/mask"
	"github.com/envofs/envofs/internal/secret"
	"github.com/envofs/envofs/pack"
)

// handOut packs KEY and other variables, given as names and values. KEY is bound if hosts is not "".
func handOut(t *testing.T, hosts, key string, others ...string) secret.Handout {
	t.Helper()
	draft := pack.Draft{Manifest: pack.Manifest{Project: "acme", Environment: "dev", PackVersion: 1}}
	draft.Vars = []pack.Var{{Name: "KEY", Value: crypto.Seal([]byte(key))}}
	draft.Vars[0].Hosts, _ = pack.ParseHosts(hosts)
	for i := 0; i < len(others); i += 2 {
		draft.Vars = append(draft.Vars, pack.Var{Name: others[i], Value: crypto.Seal([]byte(others[i+1]))})
	}
	packKey := crypto.NewKey()
	t.Cleanup(packKey.Close)
	p, err := draft.Build(packKey)
	if err != nil {
		t.Fatal(err)
	}
	return secret.HandOut(p)
}

func opened(sealed crypto.Sealed) string {
	plain := sealed.Open()
	defer plain.Close()
	return string(plain.Bytes())
}

func TestStandInKeepsOnlyAWellKnownPrefixAndOutlastsARotation(t *testing.T) {
	for _, prefix := range []string{"", "sk_live_", "ghp_", "sk-ant-api03-", "sk-ant-oat01-", "sk-proj-", "Bearer "} {
		first := handOut(t, "a.test", prefix+"Zq8vN3xT1bK7mW5cR9yH").Bindings[0].StandIn
		second := handOut(t, "b.test", prefix+"other").Bindings[0].StandIn
		if first != second || !strings.HasPrefix(first, prefix+"envofsStandIn") {
			t.Errorf("for the prefix %q the stand-ins are %q and %q", prefix, first, second)
		}
	}
}

func TestNoVariableGivesABoundValueAway(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 7))
	const alphabet = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+/=@ \"$"
	text := func(length int) string {
		letters := make([]byte, length)
		for i := range letters {
			letters[i] = alphabet[random.IntN(len(alphabet))]
		}
		return string(letters)
	}
	for range 200 {
		value, before, after := text(2*mask.MinLength+random.IntN(60)), text(random.IntN(9)), text(random.IntN(9))
		sibling := value[:len(value)*3/4] + "~" // as a publishable key may start like the secret one
		h := handOut(t, "a.test", value, "TWICE", before+value+after+value, "ESCAPED", "?k="+url.QueryEscape(value),
			"ENCODED", base64.StdEncoding.EncodeToString([]byte(before+value+after)), "SIBLING", sibling)
		standIn, got := h.Bindings[0].StandIn, map[string]string{}
		for _, v := range h.Env.Vars {
			got[v.Name] = opened(v.Value)
		}
		for name, want := range map[string]string{"KEY": standIn, "TWICE": before + standIn + after + standIn, "ESCAPED": "?k=" + standIn, "SIBLING": sibling} {
			if got[name] != want {
				t.Fatalf("with the value %q, %s is %q", value, name, got[name])
			}
		}
		if rest := strings.Replace(got["ENCODED"], standIn, "", 1); len(rest) > (len(before)+len(after))*4/3+6 {
			t.Fatalf("with the value %q, ENCODED is %q", value, got["ENCODED"])
		}
		if strings.Contains(opened(h.Listing(nil))+opened(h.Env.File), value) {
			t.Fatalf("the listing or the env file has %q", value)
		}
	}
}

func TestRetiredValuesLeaveOutWhatIsNowBound(t *testing.T) {
	const first, second, other = "first-Zq8vN3xT1bK7mW5c", "second-Hd4sP9wQ2eL6yU8i", "other-Tg6bY2nM8kJ4hV0c"
	var retired secret.Retired
	retired.After(handOut(t, "", first, "HEADER", "Bearer "+first, "DROPPED", "x"+second, "OTHER", other))
	for _, value := range []string{second, "third-Aa1Bb2Cc3Dd4Ee5F"} {
		h := handOut(t, "a.test", value, "HEADER", "Bearer "+value)
		if listing := opened(h.Listing(retired.After(h))); strings.Contains(listing, first) || strings.Contains(listing, second) || !strings.Contains(listing, other) {
			t.Errorf("the listing is %q", listing)
		}
	}
}

func TestListingHasADigestOnlyOfAValueThatCannotBeGuessed(t *testing.T) {
	for value, known := range map[string]bool{"Zq8vN3xT1bK7mW5cR9yH2dFj": true, "correct-horse-battery-staple-2024": false, "Zq8vN3xT1bK7": false} {
		items, _ := secret.Decode([]byte(opened(handOut(t, "a.test", value).Listing(nil))))
		if env, _ := secret.WithoutBound([]string{"COPY=" + value}, items); secret.HoldsStandIn(env[0]) != known {
			t.Errorf("%q became %q", value, env)
		}
	}
}

func TestStandInIsNotMaskedBesideASecretThatHoldsIt(t *testing.T) {
	const key, other = "sk_live_Zq8vN3xT1bK7mW5cR9yH", "Hd4sP9wQ2eL6yU8iO1aG5zXc"
	h := handOut(t, "a.test", key, "URL", "https://me:"+key+"@a.test/", "JSON", `{"token":"`+key+`"}`, "PAIR_TOKEN", other+key, "COPY", key)
	items, _ := secret.Decode([]byte(opened(h.Listing(nil))))
	matcher := mask.New(secret.Secrets(items))
	defer matcher.Close()
	var out strings.Builder
	w, standIn := matcher.NewWriter(&out), h.Bindings[0].StandIn
	_, _ = w.Write([]byte("key: " + standIn + ", and " + other))
	if err := w.Flush(); err != nil || out.String() != "key: "+standIn+", and <envofs:PAIR_TOKEN>" {
		t.Errorf("masked as %q, %v", out.String(), err)
	}
}
