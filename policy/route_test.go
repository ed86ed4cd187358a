package policy

import "testing"

func TestAProfilesSettingsShowThroughARoute(t *testing.T) {
	profile := &route{settings: settings{Window: new(period), Timeout: new(period), OnStoreError: "refuse"}}
	own := &route{settings: settings{Timeout: new(period)}}
	if got, want := own.over(profile).settings, (settings{Window: profile.Window, Timeout: own.Timeout, OnStoreError: "refuse"}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
