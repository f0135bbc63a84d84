// Package workdir attaches a mount to a directory that has files of its own,
// and leaves that directory as it was found.
//
// Only .envo is mounted. The caller gives a list of symlinks that should lead
// into it, and each is made only where nothing exists.
//
// # The journal
//
// Each change is written down before it is made, so that any process can undo
// it, after a crash or a reboot too. The journal holds paths and names, never
// content. It is the directory workdirs/ in the user's state directory:
//
//	INODE-PID-START/            one workdir; its server keeps this locked while it lives
//	INODE-PID-START/record.json what was done to that workdir
//	INODE-PID-START/socket      where commands reach its server
//	shared.json                 what was done in places that workdirs share
//
// # Locks
//
// Every lock is the flock of a directory, and every wait for one is bounded.
//
//   - A workdir is locked for the whole of a change to it, mounting included.
//   - The journal is locked while links outside a workdir change, such as those
//     in the home directory.
//   - A repository's git directory is locked while its exclude file or a .gitignore is edited.
//
// They are taken in that order. The last two are held for a few system calls,
// and only if something there has to change.
package workdir
