package wire

import (
	"net/url"
	"strings"
)

const taskMember = "semel.task"

// WithTask returns W3C baggage that names the global task, and no other.
func WithTask(baggage, task string) string {
	var members []string
	for member := range strings.SplitSeq(baggage, ",") {
		name, _, _ := strings.Cut(member, "=")
		if name = strings.TrimSpace(name); name != "" && name != taskMember {
			members = append(members, member)
		}
	}
	return strings.Join(append(members, taskMember+"="+url.PathEscape(task)), ",")
}
