package policy

import "testing"

func TestEmptyPolicyLoads(t *testing.T) {
	p, err := Load("policy.yaml", nil)
	if err != nil || p.Limits().Parse != 8<<20 {
		t.Fatalf("Load() = %v, %v", p, err)
	}
}
