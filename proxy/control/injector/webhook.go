package injector

import (
	"cmp"
	"encoding/json"
	"log/slog"
	"net/http"
)

// maxReview is twice the largest object that an API server takes.
const maxReview = 6 << 20

// Webhook answers an API server's admission reviews (admission.k8s.io/v1).
// Which pods it is asked about is up to the webhook's configuration.
type Webhook struct {
	// Config returns the settings for the next pod.
	Config func() (Config, error)
	Log    *slog.Logger
}

type review struct {
	UID, Namespace, Operation string
	Kind                      struct{ Kind string }
	Object                    json.RawMessage
}

type verdict struct {
	UID       string   `json:"uid"`
	Allowed   bool     `json:"allowed"`
	Status    object   `json:"status,omitempty"`
	Patch     []byte   `json:"patch,omitempty"`
	PatchType string   `json:"patchType,omitempty"`
	Warnings  []string `json:"warnings,omitempty"`
}

func (h *Webhook) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var asked struct{ Request *review }
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxReview)).Decode(&asked); err != nil || asked.Request == nil {
		http.Error(w, "expected an AdmissionReview with a request", http.StatusBadRequest)
		return
	}
	answer, err := h.judge(asked.Request)
	if err != nil {
		answer = verdict{Status: object{"code": http.StatusUnprocessableEntity, "message": err.Error()}}
	}
	answer.UID = asked.Request.UID
	w.Header().Set("Content-Type", "application/json")
	// If the API server has gone, its failure policy decides.
	_ = json.NewEncoder(w).Encode(object{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": answer})
}

func (h *Webhook) judge(request *review) (verdict, error) {
	answer := verdict{Allowed: true}
	if request.Operation != "CREATE" || request.Kind.Kind != "Pod" {
		return answer, nil
	}
	var subject struct{ Metadata metadata }
	_ = json.Unmarshal(request.Object, &subject) // Inject says what is wrong with it
	log := h.Log.With("namespace", request.Namespace, "pod", cmp.Or(subject.Metadata.Name, subject.Metadata.GenerateName))

	var result Result
	config, err := h.Config()
	if err == nil {
		result, err = config.Inject(request.Object)
	}
	switch {
	case err != nil:
		log.Warn("refused a pod", "error", err)
		return answer, err
	case result.Skipped == nil:
		log.Info("injected a pod")
	case result.Skipped.Unguarded:
		log.Warn("a pod runs without a sidecar", "reason", result.Skipped)
		answer.Warnings = []string{"semel added no sidecar: " + result.Skipped.String()}
	default:
		log.Debug("skipped a pod", "reason", result.Skipped)
	}
	if len(result.Patch) > 0 {
		answer.PatchType = "JSONPatch"
		answer.Patch, err = json.Marshal(result.Patch)
	}
	return answer, err
}
