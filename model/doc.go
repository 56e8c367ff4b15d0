// Package model is the vocabulary in which every protocol meets every other.
//
// A thread is a conversation. A turn is one user message and the chain of runs
// that answers it. A run is a stream of [ChatEvent] values that ends in exactly
// one [End]: finished, paused with open asks, failed or cancelled. Answering the
// asks starts the next run of the same turn.
//
// These types live in process and are never sent to a client or an agent. The
// package does no I/O. Structs gain fields over time, so write their literals
// with field names, and give a switch over events or parts a default case.
package model
