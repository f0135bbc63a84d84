package workdir

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"

	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/proc"
)

// Version 1 of the journal is one file and one lock for all workdirs. Servers of
// that release may still run, so each record stays there until it is undone.
type journal1 struct {
	Version  int               `json:"version"`
	Workdirs []json.RawMessage `json:"workdirs"`
	changes
}

func version1Path() string { return filepath.Join(disk.StateDir(), "workdirs.json") }

// loadVersion1 takes a damaged file for an empty one. Sweep clears up without it.
func loadVersion1() journal1 {
	var j journal1
	if disk.ReadJSON(version1Path(), &j) != nil || j.Version != 1 {
		return journal1{}
	}
	return j
}

// readVersion1 converts the records of version 1, whose fields kept their names.
func readVersion1() []*record {
	j := loadVersion1()
	var records []*record
	for _, text := range j.Workdirs {
		r := &record{SharedLinks: map[string]string{}, version1: true}
		if json.Unmarshal(text, r) != nil {
			continue
		}
		for path, link := range r.Links {
			if _, inside := below(r.Dir, path); !inside {
				r.SharedLinks[path] = link
				delete(r.Links, path)
			}
		}
		for _, made := range j.Made {
			if _, inside := below(r.Dir, made); inside {
				r.willMake(made)
			}
		}
		r.Backups = j.concerning(r.Links, nil).Backups
		r.sharedCopy = j.concerning(r.SharedLinks, r.Excludes)
		records = append(records, r)
	}
	return records
}

func lockVersion1() (unlock func(), err error) {
	file, err := os.OpenFile(filepath.Join(disk.StateDir(), "workdirs.lock"), os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, unusable(err)
	}
	if err := disk.Lock(file, mount.Patience); err != nil {
		file.Close()
		return nil, err
	}
	return func() { file.Close() }, nil
}

// forgetVersion1 drops a server's record, and the file with its last one.
func forgetVersion1(server proc.ID) error {
	j := loadVersion1()
	j.Workdirs = slices.DeleteFunc(j.Workdirs, func(text json.RawMessage) bool {
		var r record
		return json.Unmarshal(text, &r) != nil || r.Server == server
	})
	if len(j.Workdirs) == 0 {
		return ignoreAbsent(os.Remove(version1Path()))
	}
	text, err := json.Marshal(j)
	if err != nil {
		return err
	}
	return disk.Replace(version1Path(), text, 0o600)
}
