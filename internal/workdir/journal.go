package workdir

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/proc"
)

const (
	journalVersion = 2
	recordFile     = "record.json"
	slotFormat     = "%d-%d-%d"
)

func journalDir() string { return filepath.Join(disk.StateDir(), "workdirs") }

func slotOf(id identity, server proc.ID) string {
	return filepath.Join(journalDir(), fmt.Sprintf(slotFormat, id.Inode, server.PID, server.Start))
}

// SocketPath returns where the server of the workdir dir takes requests.
func SocketPath(dir string, server proc.ID) string {
	return filepath.Join(slotOf(identify(dir), server), "socket")
}

func unusable(err error) error {
	return message.WithHint(fmt.Errorf("cannot use the journal of changes to workdirs: %w", err),
		"that directory must have room and be yours (sudo may have made it), or point XDG_STATE_HOME elsewhere; `envofs mount` needs no journal")
}

// A journal is all of this user's records, as they were when it was read.
type journal struct {
	records []*record
	// Of these only the slot's name could be read, which gives the inode and the server.
	damaged, newer []*record
}

// readJournal takes no lock and writes nothing, so it works in a sandbox.
func readJournal() (journal, error) {
	j := journal{records: readVersion1()}
	slots, err := os.ReadDir(journalDir())
	if ignoreAbsent(err) != nil {
		return j, unusable(err)
	}
	for _, slot := range slots {
		named := &record{slot: filepath.Join(journalDir(), slot.Name())}
		if _, err := fmt.Sscanf(slot.Name(), slotFormat, &named.Identity.Inode, &named.Server.PID, &named.Server.Start); err != nil {
			continue
		}
		text, _ := os.ReadFile(filepath.Join(named.slot, recordFile))
		var stored record
		err := json.Unmarshal(text, &stored)
		switch {
		case stored.Version > journalVersion:
			j.newer = append(j.newer, named)
		case err != nil || stored.Version != journalVersion:
			j.damaged = append(j.damaged, named)
		default:
			r := stored.withPaths(message.FromUTF8, message.FromUTF8)
			r.slot, r.saved = named.slot, text
			j.records = append(j.records, &r)
		}
	}
	j.followRenames()
	return j, nil
}

// followRenames finds the workdirs that were renamed, by their mounts.
func (j journal) followRenames() {
	readTable := sync.OnceValues(mount.ReadTable)
	for _, r := range j.records {
		if r.Ended != nil || identify(r.Dir).is(r.Identity) {
			continue
		}
		table, _ := readTable()
		for _, m := range table {
			// A live mount without r's server is in a new directory that reuses the inode.
			if m.Workdir() != m.Point && identify(m.Workdir()).is(r.Identity) && (r.alive() || m.Dead()) {
				r.moveTo(m.Workdir())
				break
			}
		}
	}
}

// at returns dir's records, those that have not ended first. A directory is
// known by its identity. Its path counts only once the server is gone, since a
// reboot can renumber devices.
func (j journal) at(dir string) []*record {
	if len(j.records) == 0 {
		return nil
	}
	id := identify(dir)
	var found []*record
	for _, r := range j.records {
		same := r.Identity.is(id)
		// An ended record may be old, and its inode long since reused.
		if same && (r.Ended == nil || id.Born != 0) && !identify(r.Dir).is(id) {
			r.moveTo(dir)
		}
		switch {
		case r.Dir != dir || !same && r.alive():
		case r.Ended == nil:
			found = slices.Insert(found, 0, r)
		default:
			found = append(found, r)
		}
	}
	return found
}

// refuseNewer fails if a later release keeps the record of dir.
func (j journal) refuseNewer(dir string) error {
	inode := identify(dir).Inode
	for _, r := range j.newer {
		if r.Identity.Inode == inode {
			return message.WithHint(fmt.Errorf("the record of %s was written by a newer envofs", dir), "run `envofs down` with that release")
		}
	}
	return nil
}

// dropDamaged removes the unreadable records of dir whose servers are gone.
func (j journal) dropDamaged(dir string) {
	inode := identify(dir).Inode
	for _, r := range j.damaged {
		if r.Identity.Inode == inode && !r.alive() {
			_ = r.forget() // it misleads no one if it stays
		}
	}
}

// others returns the records apart from r.
func (j journal) others(r *record) []*record {
	return slices.DeleteFunc(slices.Clone(j.records), func(other *record) bool { return other.Server == r.Server && other.slot == r.slot })
}

func (r *record) save() error {
	if r.slot == "" { // it was never ours to write, and undoing it again does no harm
		return nil
	}
	r.Version = journalVersion
	text, err := json.Marshal(r.withPaths(message.ToUTF8, message.ToUTF8))
	if err != nil {
		return err
	}
	path := filepath.Join(r.slot, recordFile)
	if bytes.Equal(text, r.saved) && exists(path) {
		return nil
	}
	if err := os.MkdirAll(r.slot, 0o700); err != nil {
		return unusable(err)
	}
	if err := disk.Replace(path, text, 0o600); err != nil {
		return unusable(err)
	}
	r.saved = text
	return nil
}

// forget takes r out of the journal, which needs no room on the disk.
func (r *record) forget() error {
	switch {
	case r.version1:
		return forgetVersion1(r.Server)
	case r.slot == "":
		return nil
	}
	if err := os.RemoveAll(r.slot); ignoreAbsent(err) != nil {
		return unusable(err)
	}
	return nil
}
