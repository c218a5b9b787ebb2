// Package retry holds the one retry loop. The Azure SDK's own is off: it resends a spent key.
package retry

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"
)

const (
	pollInterval  = 60 * time.Millisecond
	firstBackoff  = 200 * time.Millisecond
	maxBackoff    = 3 * time.Second
	firstTryLimit = 5 * time.Second
	quietWait     = time.Second
)

// Transient marks an error that another try may cure. Any other error ends the loop.
type Transient struct {
	Err error
	// Poll means that nothing was listening, so trying often burdens no one.
	Poll bool
	// After is the least wait that the server asks for.
	After time.Duration
	// MaxTries, if set, is how often an error that is probably permanent may occur.
	MaxTries int
}

func (t *Transient) Error() string { return t.Err.Error() }
func (t *Transient) Unwrap() error { return t.Err }

// Do calls try until it succeeds, fails for good or ctx ends. A stuck try is cut off
// through its context. If all this takes over a second, waiting is called once.
func Do(ctx context.Context, waiting func(), try func(context.Context) error) error {
	defer time.AfterFunc(quietWait, waiting).Stop()
	start := time.Now()
	tryLimit := min(firstTryLimit, remaining(ctx)/3)
	backoff, doubtful := firstBackoff, 0
	var last *Transient
	for {
		tryCtx, cancel := context.WithTimeout(ctx, tryLimit)
		err := try(tryCtx)
		if tryCtx.Err() != nil {
			tryLimit *= 2 // the server may be slow rather than stuck
		}
		cancel()

		transient, ok := errors.AsType[*Transient](err)
		if !ok {
			return err
		}
		// A try that the deadline interrupted says less than the one before it.
		if last == nil || remaining(ctx) > 0 {
			last = transient
		}
		if transient.MaxTries > 0 {
			if doubtful++; doubtful >= transient.MaxTries {
				return transient.Err
			}
		}
		if transient.After > 0 && transient.After >= remaining(ctx) {
			return fmt.Errorf("%w (the next try is due in %s, past the deadline)", transient.Err, transient.After.Round(time.Second))
		}

		wait := pollInterval
		if !transient.Poll {
			// Shortened near the deadline, to leave room for a last try.
			wait = min(backoff, max((remaining(ctx)-transient.After)/2, pollInterval))
			backoff = min(2*backoff, maxBackoff)
		}
		select {
		case <-time.After(transient.After + jitter(wait)):
		case <-ctx.Done():
		}
		if errors.Is(ctx.Err(), context.Canceled) {
			return ctx.Err()
		}
		if remaining(ctx) <= 0 {
			return fmt.Errorf("%w (gave up after %s)", last.Err, time.Since(start).Round(100*time.Millisecond))
		}
	}
}

// jitter spreads out the copies that a reboot starts together.
func jitter(wait time.Duration) time.Duration {
	return wait/4 + rand.N(wait*3/4)
}

func remaining(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return time.Until(deadline)
	}
	return 365 * 24 * time.Hour
}
