package codec

import "context"

type signOutKey struct{}

// WithSignOut gives a request's context the means for [OnSignOut].
func WithSignOut(ctx context.Context, watch func(then func()) (stop func())) context.Context {
	return context.WithValue(ctx, signOutKey{}, watch)
}

// OnSignOut calls then, which must not block, once the token of a request no longer holds. It is for
// what outlasts the request, whose own context is cancelled with audit.ErrSignedOut.
func OnSignOut(ctx context.Context, then func()) (stop func()) {
	if watch, ok := ctx.Value(signOutKey{}).(func(func()) func()); ok {
		return watch(then)
	}
	return func() {}
}
