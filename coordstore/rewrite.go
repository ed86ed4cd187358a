package coordstore

import "github.com/semel-proxy/semel/adapters"

// ReadThenWritten is the code of an [Event] with no mark. It says that an agent
// read a URL that no rule guards, and then replaced it with PUT.
const ReadThenWritten adapters.Code = "read_then_written"
