package login

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/oauth"
	"github.com/envofs/envofs/pack"
)

// Hooks connect a Keeper to its mount. They are called with no lock held, from
// goroutines of the Keeper's own, possibly while an open waits in Opened.
type Hooks struct {
	// LookForNewer refreshes the mount from its source, calling Adopt if that has a newer pack.
	LookForNewer func()
	// Changed tells the mount to rebuild its view from Logins and Tokens.
	Changed func()
}

// A Keeper holds the logins of one mount, and renews those that are in use.
type Keeper struct {
	key   *crypto.Key
	hooks Hooks
	// patience is the longest that an open waits for a renewal.
	patience time.Duration

	closing  context.Context
	close    context.CancelFunc
	attempts sync.WaitGroup

	mu       sync.Mutex // also guards the changing fields of files and renewers
	files    []*servedFile
	packed   []Token
	renewers map[record]*renewer // of this pack and earlier ones
}

// A servedFile is a credential of the current pack.
type servedFile struct {
	pack.Auth
	packed   oauth.File
	renewers []*renewer // one for each entry, nil where it cannot be renewed
	content  crypto.Sealed
}

// NewKeeper returns a Keeper without logins. It uses key until it is closed.
func NewKeeper(key *crypto.Key, hooks Hooks) *Keeper {
	k := &Keeper{key: key, hooks: hooks, patience: 5 * time.Second, renewers: map[record]*renewer{}}
	k.closing, k.close = context.WithCancel(context.Background())
	return k
}

// Adopt replaces the logins with those of p, or with their sealed successors.
// It uses no network, calls no hook and waits for no renewal.
func (k *Keeper) Adopt(p *pack.Pack) {
	k.mu.Lock()
	defer k.mu.Unlock()
	previous := k.files
	k.files, k.packed = nil, Secrets(p, k.key)
	for _, c := range p.Credentials {
		if c.Kind != pack.FileKind {
			continue
		}
		f := &servedFile{Auth: c.Auth, packed: oauth.Parse(c.Provider, c.Data)}
		for _, e := range f.packed.Entries {
			f.renewers = append(f.renewers, k.renewerOf(p.Manifest.Ref(), c.Auth, e))
		}
		f.render()
		k.files = append(k.files, f)
	}
	// What was in use still is, under whichever login the new pack brings.
	for _, f := range previous {
		if slices.ContainsFunc(f.renewers, func(r *renewer) bool { return r != nil && r.armed }) {
			for _, r := range k.renewersOf(f.Provider) {
				r.arm()
			}
		}
	}
}

func (k *Keeper) renewerOf(ref pack.Ref, auth pack.Auth, e oauth.Entry) *renewer {
	if !canRenew(e) {
		return nil
	}
	record := recordOf(e.Refresh, k.key, ref, auth.Provider)
	tokens, err := record.latest(e.Tokens)
	r := k.renewers[record]
	if r == nil {
		r = newRenewer(k, record, auth, e)
		k.renewers[record] = r
		r.tokens, r.problem = tokens, err
	} else if err == nil && r.release == nil && tokens.Expires.After(r.tokens.Expires) {
		r.tokens, r.problem = tokens, nil
	}
	return r
}

func (k *Keeper) renewersOf(provider string) []*renewer {
	var renewers []*renewer
	for _, f := range k.files {
		for _, r := range f.renewers {
			if f.Provider == provider && r != nil {
				renewers = append(renewers, r)
			}
		}
	}
	return renewers
}

// current returns the file with the latest tokens.
func (f *servedFile) current() oauth.File {
	file := f.packed.Clone()
	for i, r := range f.renewers {
		if r != nil {
			file.Entries[i].Tokens = r.tokens
		}
	}
	return file
}

func (f *servedFile) render() {
	file := f.current()
	for i, e := range file.Entries {
		if !e.Reusable {
			file.Entries[i].Refresh = crypto.Sealed{}
		}
	}
	f.content = file.Text()
}

func (f *servedFile) login() Login {
	l := Login{Provider: f.Provider, TargetPath: f.TargetPath, Content: f.content, endless: f.packed.HasKey}
	for _, e := range f.current().Entries {
		switch {
		case e.Incidental:
		case e.Expires.IsZero() || e.Reusable && e.Refresh.Len() > 0:
			l.endless = true
		default:
			if l.Expires.IsZero() || e.Expires.Before(l.Expires) {
				l.Expires = e.Expires
			}
			if e.Expires.After(l.lastExpires) {
				l.lastExpires = e.Expires
			}
		}
	}
	for _, r := range f.renewers {
		if r == nil {
			continue
		}
		if r.problem != nil && l.Problem == nil {
			l.Problem = inEntry(r.name, r.problem)
		}
		l.Renewable = l.Renewable || !r.isBarred()
	}
	return l
}

// Logins returns the logins in the order of the pack. It decrypts nothing.
func (k *Keeper) Logins() []Login {
	k.mu.Lock()
	defer k.mu.Unlock()
	var logins []Login
	for _, f := range k.files {
		logins = append(logins, f.login())
	}
	return logins
}

// Tokens returns the secrets inside the pack's credential files and the latest
// successors of those, for masking.
func (k *Keeper) Tokens() []Token {
	k.mu.Lock()
	defer k.mu.Unlock()
	tokens := slices.Clone(k.packed)
	for _, f := range k.files {
		for _, e := range f.current().Entries {
			tokens = appendRenewed(tokens, f.Provider, e.Tokens)
		}
	}
	return tokens
}

// Opened tells the Keeper that a provider's file is being opened, and so is to
// be renewed once more, ahead of its expiry. If that time has come, Opened waits
// a few seconds for the renewal, unless one has just failed.
//
// It reports whether the content was replaced meanwhile. The mount then has its
// new view, and the open should be retried there.
func (k *Keeper) Opened(provider string) (replaced bool) {
	before, pending := k.use(provider)
	after, deadline := before, time.Now().Add(k.patience)
	// The file has more entries, or an attempt finds a newer pack whose login is due too.
	for pending != nil && time.Now().Before(deadline) {
		pending.wait(deadline)
		after, pending = k.use(provider)
	}
	return after != before
}

// use arms the renewal of a provider's file. It returns the sum of the present
// content, and an attempt that is still worth waiting for.
func (k *Keeper) use(provider string) (sum uint64, pending *attempt) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, r := range k.renewersOf(provider) {
		r.arm()
		if r.check(); r.attempt != nil && time.Now().Before(r.attempt.overdue) {
			pending = r.attempt
		}
	}
	if i := slices.IndexFunc(k.files, func(f *servedFile) bool { return f.Provider == provider }); i >= 0 {
		sum = k.files[i].content.Sum()
	}
	return sum, pending
}

// Close stops renewing. It waits for a grant that is in flight to be sealed, so
// the caller must hold no lock that Hooks.Changed takes.
func (k *Keeper) Close() {
	k.mu.Lock()
	k.close()
	k.mu.Unlock()
	k.attempts.Wait()

	k.mu.Lock()
	defer k.mu.Unlock()
	for _, r := range k.renewers {
		r.timer.Stop()
		if r.release != nil {
			_ = r.record.save(r.tokens) // the last try; the doctor has shown why it may fail
			r.release()
			r.release = nil
		}
	}
}
