// Package crypto holds keys, SecretBoxes, and the memory that plaintext may
// pass through.
//
// Plaintext stays off the Go heap, which cannot be locked or wiped. It is in
// one of three places:
//
//   - a [Secret]: small, locked against swap, and wiped by Close;
//   - a [Buffer]: large, and in plaintext only while a pack is being loaded;
//   - a [Sealed]: encrypted again under a key that dies with the process, and
//     readable at any offset.
//
// A [Box] is authenticated and decrypted once, in place. What is kept of it is
// Sealed, so that later reads need neither the pack's key nor its encoding.
//
// A [Key] also has a public [Identity], for which other keys can be wrapped, and by
// which its signatures are checked.
package crypto
