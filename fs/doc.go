// Package fs serves an immutable tree over FUSE, and swaps it whole.
//
// A tree is made of [Dir], [File], [Secret], [Live] and [Trigger] nodes. Nodes
// have no identity, so one may stand at several paths. The server makes an
// inode for a path only when the kernel asks for it, and drops it when the
// kernel forgets it.
//
// # Caching
//
// The kernel keeps names, attributes, listings and content until it is told
// otherwise, so a file that was read before costs one request to read again.
// Two rules keep that right across [Server.Swap]:
//
//   - A directory keeps its inode while its path exists, since a working
//     directory or a bind mount refers to it.
//   - A file's content never changes under its inode. New content gets a new
//     inode, and whoever has the old one open goes on reading the old content,
//     at the old size.
//
// # Deadlocks
//
// Telling the kernel of a change waits for lookups in that directory, so the
// server never holds its lock while it notifies, nor while it calls the tree's
// functions. Those must not touch the mount. A Live function runs inside a
// lookup, and must not wait for anything that a caller of Swap holds.
package fs
