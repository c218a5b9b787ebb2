package wire

import (
	"context"
	"time"
)

const (
	// maxHedgeDelay is how long a try may go unanswered before a hedged request is sent.
	maxHedgeDelay = 5 * time.Second
	// maxAtOnce is as many requests as the VM metadata service allows at once.
	maxAtOnce = 5
	// noticeAfter is the wait that is worth a line on stderr.
	noticeAfter = time.Second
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

type patienceKey struct{}

// WithPatience makes Retry give up on a server that has only failed for this long.
// A request that was accepted still has until the deadline.
func WithPatience(ctx context.Context, patience time.Duration) context.Context {
	return context.WithValue(ctx, patienceKey{}, patience)
}

// Retry is the one retry loop. The Azure SDK's own is off, because it resends a spent key.
//
// It calls try until it succeeds, fails for good or ctx ends. An unanswered try may be slow or lost,
// so it is left running and a hedged one is started. try must return when its context ends.
// If all this takes over a second, waiting is called once.
func Retry[T any](ctx context.Context, waiting func(), try func(context.Context) (T, error)) (T, error) {
	type result struct {
		attempt attempt
		value   T
		err     error
	}
	results := make(chan result)
	s := schedule{ctx: ctx, start: time.Now(), backoff: firstBackoff}
	tryCtx, cancel := context.WithCancel(ctx)
	defer func() {
		cancel()
		for range s.running {
			<-results
		}
	}()

	firstHedgeDelay := min(maxHedgeDelay, remaining(ctx)/3)
	notice := time.After(noticeAfter)
	// due is the time for the next try, or after a refusal the end of the grace period.
	var due <-chan time.Time
	launch := func() {
		this := s.begin()
		go func() {
			value, err := try(tryCtx)
			results <- result{attempt: this, value: value, err: err}
		}()
		due = time.After(hedgeDelay(firstHedgeDelay, len(s.running)))
	}

	launch()
	ended := ctx.Done()
	for !s.isOver() {
		select {
		case <-notice:
			waiting()
		case <-ended:
			ended = nil // the running tries are about to return their errors
		case <-due:
			if s.permanent != nil {
				s.graceIsOver = true
			} else if len(s.running) < maxAtOnce && ctx.Err() == nil {
				launch()
			}
		case r := <-results:
			s.end(r.attempt)
			if r.err == nil {
				return r.value, nil
			}
			due = time.After(s.failed(r.attempt, r.err))
		}
	}
	var none T
	return none, s.err()
}

// hedgeDelay grows for the last two tries, so that a long deadline does not use them all up at its start.
func hedgeDelay(first time.Duration, running int) time.Duration {
	switch running {
	case 1, 2:
		return first
	case 3:
		return 4 * first
	}
	return 8 * first
}

func remaining(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return time.Until(deadline)
	}
	return 365 * 24 * time.Hour
}
