package keys

import (
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/zalando/go-keyring"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/message"
)

const (
	keychainOrigin  = "the keychain"
	keychainService = "envofs"
)

// A keychainItem names a key in the OS keychain. Each has an account of its
// own, so that storing one key can never replace another.
type keychainItem struct {
	Account string `json:"account"`
}

// deposit puts key in the keychain, and makes sure that it comes back out.
func deposit(key *crypto.Key) (*keychainItem, error) {
	item, text := &keychainItem{"key-" + rand.Text()[:10]}, key.Hex()
	defer text.Close()
	if err := keyring.Set(keychainService, item.Account, string(text.Bytes())); err != nil {
		return nil, message.WithHint(fmt.Errorf("cannot store the key in the keychain: %w", err),
			"on Linux this needs an unlocked Secret Service such as gnome-keyring; `envofs keygen --passphrase` needs none")
	}
	stored, err := item.fetch()
	if err != nil {
		item.withdraw()
		return nil, err
	}
	stored.Close()
	return item, nil
}

// withdraw removes an item that no record will name. One that stays does no harm.
func (item keychainItem) withdraw() { _ = keyring.Delete(keychainService, item.Account) }

func (item keychainItem) fetch() (*crypto.Key, error) {
	text, err := keyring.Get(keychainService, item.Account)
	if errors.Is(err, keyring.ErrNotFound) {
		return nil, message.WithHint(fmt.Errorf("the keychain has no item for service %q and account %q", keychainService, item.Account),
			"restore the item, or delete %s and bring the key back with `envofs keygen --keychain --import --key-file FILE`", recordPath())
	}
	if err != nil {
		return nil, message.WithHint(fmt.Errorf("cannot read the key from the keychain: %w", err),
			"unlock the keychain in a desktop session, or give the key in ENVO_KEY or --key-file")
	}
	return parse([]byte(text), keychainOrigin)
}
