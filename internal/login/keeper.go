package login

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/pack"
)

// A Keeper holds the logins of one mount, and knows when those in use must be
// renewed. The mount takes each renewal from Due and carries it out.
type Keeper struct {
	// patience is the longest that an open waits for a renewal.
	patience time.Duration
	due      chan *Renewal

	closing context.Context
	close   context.CancelFunc
	running sync.WaitGroup // the calls of Renewal.Run

	mu       sync.Mutex // also guards the changing fields of files and renewers
	files    []*servedFile
	secrets  []Token             // as they were when the pack was adopted
	renewers map[record]*renewer // of this pack and earlier ones
	readers  map[proc.ID]reader
}

// NewKeeper returns a Keeper without logins.
func NewKeeper() *Keeper {
	k := &Keeper{
		patience: 5 * time.Second, due: make(chan *Renewal),
		renewers: map[record]*renewer{}, readers: map[proc.ID]reader{},
	}
	k.closing, k.close = context.WithCancel(context.Background())
	return k
}

// Due delivers the renewals whose time has come.
func (k *Keeper) Due() <-chan *Renewal { return k.due }

// Adopt replaces the logins with those of p, or with their sealed successors.
// key is the person's own, and must stay open until the Keeper is closed. Adopt uses no
// network and waits for no renewal.
func (k *Keeper) Adopt(p *pack.Pack, key *crypto.Key) {
	k.mu.Lock()
	defer k.mu.Unlock()
	previous := k.files
	k.files = nil
	k.secrets = Secrets(p, key)
	for _, c := range p.Credentials {
		if c.Kind != pack.FileKind {
			continue
		}
		f := &servedFile{Auth: c.Auth, packed: parseFile(c.Provider, c.Data)}
		for i, e := range f.packed.entries {
			if e.canRenew() {
				record := recordOf(e.refresh, key, p.Manifest.Ref(), c.Provider)
				f.renewable = append(f.renewable, renewableEntry{i, k.renewerOf(record, c.Auth, e)})
			}
		}
		f.render()
		k.files = append(k.files, f)
	}
	// An agent that used the old pack's login will go on to use the new one's.
	for _, f := range previous {
		if slices.ContainsFunc(f.renewable, func(e renewableEntry) bool { return e.armed }) {
			for _, r := range k.renewersOf(f.Provider) {
				r.arm()
			}
		}
	}
}

// renewerOf returns the renewer of a record, with the latest tokens that are on disk.
func (k *Keeper) renewerOf(record record, auth pack.Auth, e entry) *renewer {
	tokens, err := record.latest(e.tokenSet)
	r := k.renewers[record]
	if r == nil {
		r = newRenewer(k, record, auth, e)
		k.renewers[record] = r
		r.tokens, r.problem = tokens, err
	} else if err == nil && !r.isUnsaved() && tokens.expires.After(r.tokens.expires) {
		r.tokens, r.problem = tokens, nil
	}
	return r
}

func (k *Keeper) renewersOf(provider string) (renewers []*renewer) {
	for _, f := range k.files {
		for _, e := range f.renewable {
			if f.Provider == provider {
				renewers = append(renewers, e.renewer)
			}
		}
	}
	return renewers
}

// contentSum identifies the content that a provider's file has now.
func (k *Keeper) contentSum(provider string) uint64 {
	for _, f := range k.files {
		if f.Provider == provider {
			return f.content.Sum()
		}
	}
	return 0
}

// Logins returns the logins in the order of the pack. It decrypts nothing.
func (k *Keeper) Logins() (logins []Login) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, f := range k.files {
		logins = append(logins, f.login())
	}
	return logins
}

// Tokens returns the secrets inside the pack's credential files and their
// successors, for masking.
func (k *Keeper) Tokens() []Token {
	k.mu.Lock()
	defer k.mu.Unlock()
	tokens := slices.Clone(k.secrets)
	for _, f := range k.files {
		for _, e := range f.renewable {
			tokens = appendNew(tokens, f.Provider, e.tokens.renewed())
		}
	}
	return tokens
}

// Opened tells the Keeper that a thread is opening a provider's file, which is
// therefore to be renewed once more, ahead of its expiry. If that time has come,
// Opened waits a few seconds for the renewal, unless one has just failed.
//
// It reports whether the content was replaced meanwhile. The mount then has its
// new view, and the open should be retried there.
func (k *Keeper) Opened(name string, thread int) (replaced bool) {
	provider, _ := harness.ProviderNamed(name)
	if agent := agentOf(thread, provider); agent != (proc.ID{}) {
		k.noteOpen(agent, provider)
	}
	before, pending := k.use(name)
	after, deadline := before, time.Now().Add(k.patience)
	// One renewal can be followed by another: of a second entry, or of a newer pack's login.
	for pending != nil && time.Now().Before(deadline) {
		pending.wait(deadline)
		after, pending = k.use(name)
	}
	return after != before
}

// use arms the renewal of a provider's file. It returns the sum of the present
// content, and a renewal that is still worth waiting for.
func (k *Keeper) use(provider string) (sum uint64, pending *Renewal) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, r := range k.renewersOf(provider) {
		r.arm()
		r.check()
		if r.renewal != nil && time.Now().Before(r.renewal.overdue) {
			pending = r.renewal
		}
	}
	return k.contentSum(provider), pending
}

// RenewNow renews every login that can be, due or not, and returns once the
// mount shows the result. It fails if there is none, or if any renewal fails.
func (k *Keeper) RenewNow() error {
	var renewals []*Renewal
	k.mu.Lock()
	for _, f := range k.files {
		for _, e := range f.renewable {
			if renewal := e.force(); renewal != nil {
				renewals = append(renewals, renewal)
			}
		}
	}
	k.mu.Unlock()
	if len(renewals) == 0 {
		return errors.New("the pack has no renewable login")
	}
	var problems []error
	for _, renewal := range renewals {
		select {
		case <-renewal.ended:
			problems = append(problems, renewal.problem)
		case <-k.closing.Done():
			return k.closing.Err()
		}
	}
	return errors.Join(problems...)
}

// Close stops renewing. It waits for a grant that is in flight to be sealed.
func (k *Keeper) Close() {
	k.mu.Lock()
	k.close()
	k.mu.Unlock()
	k.running.Wait()

	k.mu.Lock()
	defer k.mu.Unlock()
	for _, r := range k.renewers {
		r.timer.Stop()
		if r.isUnsaved() {
			_ = r.record.save(r.tokens) // the last try; the doctor has shown why it may fail
			r.unlock()
			r.unlock = nil
		}
	}
}
