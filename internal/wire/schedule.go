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
	// refusalGracePeriod is how long an earlier try may still succeed after a later one
	// was refused: a busy server may refuse only the hedged request.
	refusalGracePeriod = 30 * time.Second
)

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
	running []attempt
	tries   int
	// refusals counts the errors that have a MaxTries.
	refusals      int
	outOfPatience bool

	// latest is the last transient error before the deadline.
	latest error

	// permanent is an error after which no try is started, and permanentTry is the try that had it.
	permanent    error
	permanentTry int
	graceIsOver  bool

	// interrupted is the error of the try that had waited longest when the deadline came.
	interrupted error
	waited      time.Duration
}

func (s *schedule) begin() attempt {
	s.tries++
	try := attempt{number: s.tries, began: time.Now()}
	s.running = append(s.running, try)
	return try
}

func (s *schedule) end(try attempt) {
	s.running = slices.DeleteFunc(s.running, func(other attempt) bool { return other == try })
}

func (s *schedule) isOver() bool {
	if s.permanent != nil {
		earlierIsRunning := len(s.running) > 0 && s.running[0].number < s.permanentTry
		return !earlierIsRunning || s.graceIsOver
	}
	return len(s.running) == 0 && (s.outOfPatience || s.ctx.Err() != nil)
}

// failed records a try's error, and returns how long to wait.
func (s *schedule) failed(try attempt, err error) time.Duration {
	transient, ok := errors.AsType[*Transient](err)
	if !ok {
		return s.stop(try, err)
	}
	if transient.MaxTries > 0 {
		s.refusals++
	}
	left := remaining(s.ctx)
	switch {
	case left <= 0 || s.ctx.Err() != nil:
		waited := time.Since(try.began)
		if s.interrupted == nil || waited > s.waited {
			s.interrupted, s.waited = transient.Err, waited
		}
		return refusalGracePeriod // the loop ends with its context
	case transient.MaxTries > 0 && s.refusals >= transient.MaxTries:
		return s.stop(try, transient.Err)
	case transient.After >= left:
		due := transient.After.Round(time.Second)
		return s.stop(try, fmt.Errorf("%w (the next try is due in %s, past the deadline)", transient.Err, due))
	}

	s.latest = transient.Err
	s.outOfPatience = s.exceedsPatience(transient.After)
	if transient.Poll {
		return jitter(pollInterval)
	}
	// The wait is shortened near the deadline, to leave room for a last try.
	wait := min(s.backoff, max((left-transient.After)/2, pollInterval))
	s.backoff = min(2*s.backoff, maxBackoff)
	return transient.After + jitter(wait)
}

// stop records a permanent error, and returns how long earlier tries may go on.
func (s *schedule) stop(try attempt, err error) time.Duration {
	s.permanent, s.permanentTry = err, try.number
	return refusalGracePeriod
}

// exceedsPatience reports whether a further wait would pass the limit that WithPatience set.
func (s *schedule) exceedsPatience(wait time.Duration) bool {
	patience, limited := s.ctx.Value(patienceKey{}).(time.Duration)
	return limited && len(s.running) == 0 && time.Since(s.start)+wait > patience
}

// err blames what used up most of the time: the failures, or the try that was still waiting.
func (s *schedule) err() error {
	took := time.Since(s.start)
	gaveUp := "gave up after " + took.Round(100*time.Millisecond).String()
	switch {
	case errors.Is(s.ctx.Err(), context.Canceled):
		return s.ctx.Err()
	case s.permanent != nil:
		return s.permanent
	case s.waited > took/2:
		return fmt.Errorf("%w (%s)", s.interrupted, gaveUp)
	case s.waited > noticeAfter:
		gaveUp += "; the last try had waited " + s.waited.Round(100*time.Millisecond).String() + " for an answer"
	}
	return fmt.Errorf("%w (%s)", cmp.Or(s.latest, s.interrupted), gaveUp)
}

// jitter spreads out the copies that a reboot starts together.
func jitter(wait time.Duration) time.Duration {
	return wait/4 + rand.N(wait*3/4)
}
