// Package delta finds what byte strings have in common, so that it is stored only once.
package delta

import (
	"encoding/binary"
	"errors"
)

// block is the length of the shortest stretch that is found again.
const block = 32

// Between returns the way from one value to another. It is a row of steps, each of which
// is the length of some new bytes, those bytes, and the start and length of some old ones.
func Between(old, value []byte) (delta []byte) {
	starts := make(map[[block]byte]int, len(old)/block)
	for at := len(old)/block*block - block; at >= 0; at -= block {
		starts[[block]byte(old[at:])] = at
	}
	step := func(fresh []byte, start, length int) {
		delta = append(binary.AppendUvarint(delta, uint64(len(fresh))), fresh...)
		delta = binary.AppendUvarint(binary.AppendUvarint(delta, uint64(start)), uint64(length))
	}
	done := 0
	for at := 0; at+block <= len(value); {
		start, found := starts[[block]byte(value[at:])]
		if !found {
			at++
			continue
		}
		for at > done && start > 0 && value[at-1] == old[start-1] {
			at, start = at-1, start-1
		}
		length := block
		for at+length < len(value) && start+length < len(old) && value[at+length] == old[start+length] {
			length++
		}
		step(value[done:at], start, length)
		at += length
		done = at
	}
	step(value[done:], 0, 0)
	return delta
}

var errDamaged = errors.New("a difference does not fit the value before it")

// Apply is the reverse of [Between].
func Apply(old, delta []byte) ([]byte, error) {
	number := func(most int) (int, bool) {
		n, size := binary.Uvarint(delta)
		delta = delta[max(size, 0):]
		return int(n), size > 0 && n <= uint64(most)
	}
	value := make([]byte, 0, len(old)+len(delta))
	for len(delta) > 0 {
		fresh, ok := number(len(delta))
		if !ok || fresh > len(delta) {
			return nil, errDamaged
		}
		value, delta = append(value, delta[:fresh]...), delta[fresh:]
		start, ok := number(len(old))
		if !ok {
			return nil, errDamaged
		}
		length, ok := number(len(old) - start)
		if !ok {
			return nil, errDamaged
		}
		value = append(value, old[start:start+length]...)
	}
	return value, nil
}
