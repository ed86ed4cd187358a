package coordstore

import (
	"fmt"
	"time"

	"github.com/google/uuid"
)

// format is the version of the keys and values that this release writes.
const format = 1

// The ledger's keys. IDs sort by the time that they were made.
const (
	metaKey = "/semel/meta"
	root    = "/semel/v1/"

	callsPrefix    = root + "calls/"    // + ID: the Record
	requestsPrefix = root + "requests/" // + ID: its Request, sealed
	resultsPrefix  = root + "results/"  // + ID: its response, sealed
	eventsPrefix   = root + "events/"   // + ID + "/" + event's ID: an Event, sealed
	latestPrefix   = root + "latest/"   // + fingerprint, and perhaps "/" + lane: the ID of its latest execution
	observedPrefix = root + "observed/" // the same, for calls that were only observed
	handlesPrefix  = root + "handles/"  // + handle: the ID of the execution that it finds; + "/undo": a mark
	ownersPrefix   = root + "owners/"   // + owner: there while that process's lease lives
	sweeperKey     = root + "sweeper"   // whose turn it is to sweep, and when

	// noCall stands for the ID in the key of an event that has no record.
	noCall = "-"
)

func newID() string { return uuid.Must(uuid.NewV7()).String() }

// idAt returns a string that sorts after every ID made before t, and before
// every ID made since.
func idAt(t time.Time) string {
	millis := max(t.UnixMilli(), 0)
	return fmt.Sprintf("%08x-%04x", millis>>16, millis&0xffff)
}

func latestKey(record *Record) string { return record.keyOf(record.Fingerprint) }

// keyOf keeps observed calls apart, so that one never displaces a guarded one.
func (r *Record) keyOf(fingerprint string) string {
	if r.Observed {
		return observedPrefix + fingerprint
	}
	return latestPrefix + fingerprint
}
