//go:build !failpoints

package failpoint

// Disabled names the disabled safeguard: none.
const Disabled Name = ""
