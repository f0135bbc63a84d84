//go:build !darwin

package keys

import (
	"context"
	"os"

	"github.com/godbus/dbus/v5"
)

// keychainAnswers reports whether a Secret Service runs in this session, with
// its keyring unlocked. Unlike storing a key, asking this starts no bus or
// service and shows no dialog.
func keychainAnswers(ctx context.Context) bool {
	bus, err := dbus.Connect(os.Getenv("DBUS_SESSION_BUS_ADDRESS"), dbus.WithContext(ctx))
	if err != nil {
		return false
	}
	defer bus.Close()
	// The first of these that exists is the one that go-keyring stores in.
	for _, keyring := range []dbus.ObjectPath{"collection/login", "aliases/default"} {
		var locked bool
		err := bus.Object("org.freedesktop.secrets", "/org/freedesktop/secrets/"+keyring).
			CallWithContext(ctx, "org.freedesktop.DBus.Properties.Get", dbus.FlagNoAutoStart, "org.freedesktop.Secret.Collection", "Locked").
			Store(&locked)
		if err == nil {
			return !locked
		}
	}
	return false
}
