package auth

import (
	"encoding/json"
	"slices"
	"testing"
)

func TestEntraNamesItsTenantInTwoWays(t *testing.T) {
	const v2 = "https://login.microsoftonline.com/9188040d-6c67-4c5b-b112-36a304b66dad/v2.0"
	for issuer, want := range map[string]bool{
		v2: true, "https://sts.windows.net/9188040d-6c67-4c5b-b112-36a304b66dad/": true,
		"https://sts.windows.net/00000000-6c67-4c5b-b112-36a304b66dad/": false, "https://sts.windows.net//": false,
	} {
		var c claims
		if c.Issuer = issuer; c.isFrom(v2) != want || c.isFrom("https://login.example.com") {
			t.Errorf("%s: want %t", issuer, want)
		}
	}
}

func TestRolesOfAnotherShapeSpoilNoToken(t *testing.T) {
	var c claims
	if err := json.Unmarshal([]byte(`{"roles":{"app":["a"]},"permissions":["b c"]}`), &c); err != nil || c.Roles != nil || !slices.Equal(c.Permissions, names{"b c"}) {
		t.Errorf("got %+v, %v", c, err)
	}
}
