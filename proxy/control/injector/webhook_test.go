package injector

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	admission "k8s.io/api/admission/v1"
	"sigs.k8s.io/yaml"
)

func post(body string) *httptest.ResponseRecorder {
	hook := &Webhook{Config: func() (Config, error) { return testConfig, nil }, Log: slog.New(slog.DiscardHandler)}
	recorder := httptest.NewRecorder()
	hook.ServeHTTP(recorder, httptest.NewRequest(http.MethodPost, "/inject", strings.NewReader(body)))
	return recorder
}

func admit(t *testing.T, operation, pod string) *admission.AdmissionResponse {
	t.Helper()
	body := post(`{"request": {"uid": "7", "kind": {"kind": "Pod"}, "operation": "` + operation + `", "object": ` + pod + `}}`).Body.Bytes()
	var answer admission.AdmissionReview
	if err := yaml.UnmarshalStrict(body, &answer); err != nil || answer.APIVersion != "admission.k8s.io/v1" || answer.Response.UID != "7" {
		t.Fatalf("got %s: %v", body, err)
	}
	return answer.Response
}

func TestWebhookAnswers(t *testing.T) {
	const pod = `{"metadata": {}, "spec": {"containers": [{"name": "app"}]}}`
	var patch []Operation
	if got := admit(t, "CREATE", pod); !got.Allowed || json.Unmarshal(got.Patch, &patch) != nil || len(patch) == 0 || *got.PatchType != admission.PatchTypeJSONPatch {
		t.Errorf("a new pod: %v", got)
	}
	if got := admit(t, "UPDATE", pod); !got.Allowed || got.Patch != nil {
		t.Errorf("an update: %v", got)
	}
	if got := admit(t, "CREATE", `{"spec": {"hostNetwork": true}}`); !got.Allowed || len(got.Warnings) != 1 || !strings.Contains(got.Warnings[0], "host_network") {
		t.Errorf("a pod that cannot be injected: %v", got)
	}
	if got := admit(t, "CREATE", `{"metadata": {"annotations": {"semel.dev/capture": "x"}}}`); got.Allowed || !strings.Contains(got.Result.Message, "redirect or env") {
		t.Errorf("a faulty annotation: %v", got)
	}
	for _, body := range []string{"", "{}", "[", `{"request": {"uid": "` + strings.Repeat("x", maxReview) + `"}}`} {
		if code := post(body).Code; code != http.StatusBadRequest {
			t.Errorf("%.20q: status %d", body, code)
		}
	}
}
