package wire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

const (
	pollInterval = 60 * time.Millisecond
	firstBackoff = 200 * time.Millisecond
	maxBackoff   = 3 * time.Second
	// After maxSilence, a try gets another beside it. The last two wait longer. The VM service allows five at once.
	maxSilence = 5 * time.Second
	maxAtOnce  = 5
	// lastWord is how long an earlier try may still succeed after a later one was refused.
	lastWord    = 30 * time.Second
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

// Retry is the one retry loop. The Azure SDK's own is off: it resends a spent key.
//
// It calls try until it succeeds, fails for good or ctx ends. A silent try may be slow or lost,
// so it is left running and another starts beside it. try must return when its context ends.
// If all this takes over a second, waiting is called once.
func Retry[T any](ctx context.Context, waiting func(), try func(context.Context) (T, error)) (T, error) {
	type result struct {
		attempt
		value T
		err   error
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

	silence, notice := min(maxSilence, remaining(ctx)/3), time.After(noticeAfter)
	var due <-chan time.Time
	launch := func() {
		s.tries++
		this := attempt{s.tries, time.Now()}
		s.running = append(s.running, this)
		go func() {
			value, err := try(tryCtx)
			results <- result{this, value, err}
		}()
		due = time.After(silence * time.Duration(max(1, 4*(len(s.running)-2))))
	}
	launch()
	for ended := ctx.Done(); !s.isOver(); {
		select {
		case <-notice:
			waiting()
		case <-ended:
			ended = nil
		case <-due:
			if s.final != nil {
				s.finalTry = 0
			} else if len(s.running) < maxAtOnce && ctx.Err() == nil {
				launch()
			}
		case r := <-results:
			s.running = slices.DeleteFunc(s.running, func(a attempt) bool { return a == r.attempt })
			if r.err == nil {
				return r.value, nil
			}
			due = time.After(s.failed(r.attempt, r.err))
		}
	}
	var none T
	return none, s.err()
}

// attempt is one try: its number, and when it began.
type attempt struct {
	number int
	began  time.Time
}

// schedule decides when to try again, and which error to report in the end.
type schedule struct {
	ctx     context.Context
	start   time.Time
	backoff time.Duration
	// running is in the order of starting.
	running         []attempt
	tries, refusals int
	outOfPatience   bool

	// last is the latest failure before the deadline, and final one that ends the loop.
	last, final error
	finalTry    int
	// interrupted is the error of the try that had waited longest when the deadline came.
	interrupted error
	waited      time.Duration
}

// isOver lets an earlier try outlive a later one's refusal: a busy server may refuse only the extra one.
func (s *schedule) isOver() bool {
	if len(s.running) > 0 {
		return s.final != nil && s.running[0].number > s.finalTry
	}
	return s.final != nil || s.outOfPatience || s.ctx.Err() != nil
}

// failed records a try's error, and returns how long to wait before the next.
func (s *schedule) failed(try attempt, err error) time.Duration {
	left := remaining(s.ctx)
	patience, limited := s.ctx.Value(patienceKey{}).(time.Duration)
	transient, ok := errors.AsType[*Transient](err)
	if ok && transient.MaxTries > 0 {
		s.refusals++
	}
	switch {
	case !ok:
		s.final, s.finalTry = err, try.number
	case left <= 0 || s.ctx.Err() != nil:
		if waited := time.Since(try.began); s.interrupted == nil || waited > s.waited {
			s.interrupted, s.waited = transient.Err, waited
		}
	case transient.MaxTries > 0 && s.refusals >= transient.MaxTries:
		s.final, s.finalTry = transient.Err, try.number
	case transient.After >= left:
		s.final, s.finalTry = fmt.Errorf("%w (the next try is due in %s, past the deadline)", transient.Err, transient.After.Round(time.Second)), try.number
	case limited && len(s.running) == 0 && time.Since(s.start)+transient.After > patience:
		s.last, s.outOfPatience = transient.Err, true
	case transient.Poll:
		s.last = transient.Err
		return jitter(pollInterval)
	default:
		// Shortened near the deadline, to leave room for a last try.
		wait := min(s.backoff, max((left-transient.After)/2, pollInterval))
		s.last, s.backoff = transient.Err, min(2*s.backoff, maxBackoff)
		return transient.After + jitter(wait)
	}
	return lastWord
}

// err blames what used up most of the time: the failures, or the try that was still waiting.
func (s *schedule) err() error {
	took := time.Since(s.start)
	gaveUp := "gave up after " + took.Round(100*time.Millisecond).String()
	switch {
	case errors.Is(s.ctx.Err(), context.Canceled):
		return s.ctx.Err()
	case s.final != nil:
		return s.final
	case s.waited > took/2:
		return fmt.Errorf("%w (%s)", s.interrupted, gaveUp)
	case s.waited > noticeAfter:
		gaveUp += "; the last try had waited " + s.waited.Round(100*time.Millisecond).String() + " for an answer"
	}
	return fmt.Errorf("%w (%s)", cmp.Or(s.last, s.interrupted), gaveUp)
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
