//go:build linux

package rig_test

import (
	"net"
	"testing"

	"agentbridge/internal/testkit/rig"
)

func listen(t *testing.T, address string) (got string) {
	l, err := net.Listen("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = l.Close() }()
	return l.Addr().String()
}

func TestAReservedPortGoesOnlyToWhoeverNamesIt(t *testing.T) {
	reserved := map[string]bool{}
	for range 100 {
		address := rig.Reserve(t)
		reserved[listen(t, address)] = true
		listen(t, address)
	}
	for range 2000 {
		if address := listen(t, "127.0.0.1:0"); reserved[address] {
			t.Fatalf("%s was given away", address)
		}
	}
}
