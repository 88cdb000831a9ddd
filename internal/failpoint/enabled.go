//go:build failpoints

package failpoint

import "os"

// Disabled names the disabled safeguard, if any.
var Disabled = Name(os.Getenv(Variable))
