package pipeline

import (
	"errors"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/coordstore"
)

// storeRefusal returns the refusal for a call that the ledger could not decide on.
func storeRefusal(err error) *adapters.Refusal {
	switch {
	case errors.Is(err, coordstore.ErrTooLarge):
		return adapters.Refuse(adapters.TooLarge,
			"The call was not sent: its record is larger than the ledger takes. Shorten its name, URL, task or session.")
	case coordstore.Lasting(err):
		refusal := adapters.Refuse(adapters.StoreUnavailable,
			"The call was not sent, because Semel cannot use its ledger (%v). Trying again will not help. Tell the user that an operator must mend this.", err)
		refusal.Lasting = true
		return refusal
	default:
		return adapters.Refuse(adapters.StoreUnavailable,
			"The call was not sent, because Semel cannot tell now whether it is a duplicate (%v). It is safe to try again shortly.", err)
	}
}
