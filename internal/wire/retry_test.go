package wire

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// These run on synctest's virtual clock: they check the schedule, not the machine's speed.

var (
	errDown = errors.New("down")
	errCut  = errors.New("cut off")
)

// within30s runs the loop with the default deadline, and gives try the time since the start.
func within30s(try func(context.Context, time.Duration) error) (took time.Duration, notices int32, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	var count atomic.Int32
	start := time.Now()
	_, err = Retry(ctx, func() { count.Add(1) }, func(ctx context.Context) (bool, error) { return true, try(ctx, time.Since(start)) })
	return time.Since(start), count.Load(), err
}

func TestALateServerIsFoundQuicklyThroughoutTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for up := time.Duration(0); up < 29900*time.Millisecond; up += 333 * time.Millisecond {
			took, notices, err := within30s(func(_ context.Context, now time.Duration) error {
				if now < up {
					return &Transient{Err: errDown, Poll: true}
				}
				return nil
			})
			if err != nil || took-up > 60*time.Millisecond || (notices == 1) != (took > time.Second) {
				t.Errorf("up at %s: %v after %s, with %d notices", up, err, took, notices)
			}
		}
	})
}

func TestRetryAfterIsObeyed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var due time.Duration
		took, _, err := within30s(func(_ context.Context, now time.Duration) error {
			if now < due {
				t.Errorf("a try at %s, before %s", now, due)
			}
			due = now + 7*time.Second
			return &Transient{Err: errDown, After: 7 * time.Second}
		})
		if !errors.Is(err, errDown) || took < 21*time.Second || took > 30*time.Second {
			t.Errorf("%v after %s", err, took)
		}
	})
}

// answerAfter is a try that takes a while.
func answerAfter(ctx context.Context, delay time.Duration, answer error) error {
	select {
	case <-time.After(delay):
		return answer
	case <-ctx.Done():
		return &Transient{Err: errCut}
	}
}

func TestTriesSideBySide(t *testing.T) {
	const s, never = time.Second, time.Hour
	type reply struct {
		delay time.Duration
		err   error
	}
	busy := &Transient{Err: errDown}
	for name, c := range map[string]struct {
		// replies are by the number of the try. The last one repeats.
		replies []reply
		took    time.Duration
		want    error
	}{
		"slow":                         {[]reply{{7 * s, nil}}, 7 * s, nil},
		"very slow":                    {[]reply{{29 * s, nil}}, 29 * s, nil},
		"one lost":                     {[]reply{{never, nil}, {s, nil}}, 6 * s, nil},
		"one lost, then slow":          {[]reply{{never, nil}, {16 * s, nil}}, 21 * s, nil},
		"busy while it serves another": {[]reply{{20 * s, nil}, {0, busy}}, 20 * s, nil},
		"refusing a second request":    {[]reply{{20 * s, nil}, {0, errDown}}, 20 * s, nil},
		"slow to refuse":               {[]reply{{12 * s, errDown}}, 12 * s, errDown},
		"silent":                       {[]reply{{never, nil}}, 30 * s, errCut},
		"down briefly, then silent":    {[]reply{{2 * s, busy}, {never, nil}}, 30 * s, errCut},
	} {
		synctest.Test(t, func(t *testing.T) {
			var tries, running atomic.Int32
			took, _, err := within30s(func(ctx context.Context, _ time.Duration) error {
				defer running.Add(-1)
				if running.Add(1) > 4 {
					t.Errorf("%s: too many at once", name)
				}
				r := c.replies[min(int(tries.Add(1)), len(c.replies))-1]
				return answerAfter(ctx, r.delay, r.err)
			})
			if !errors.Is(err, c.want) || took != c.took || running.Load() != 0 {
				t.Errorf("%s: %v after %s, with %d still running", name, err, took, running.Load())
			}
		})
	}
}

func TestTheDeadlineDoesNotHideTheCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		took, _, err := within30s(func(ctx context.Context, now time.Duration) error {
			if now < 26*time.Second {
				return &Transient{Err: errDown}
			}
			<-ctx.Done()
			return &Transient{Err: errCut}
		})
		if !errors.Is(err, errDown) || took != 30*time.Second {
			t.Errorf("%v after %s", err, took)
		}
	})
}

func TestCancellingEndsTheLoop(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	_, err := Retry(ctx, func() {}, func(context.Context) (bool, error) { cancel(); return false, &Transient{Err: errDown} })
	if !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}

func TestPatienceEndsOnlyTheWaitForAServerThatIsDown(t *testing.T) {
	for delay, want := range map[time.Duration]error{0: errDown, 20 * time.Second: nil} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(WithPatience(t.Context(), 5*time.Second), 30*time.Second)
			defer cancel()
			start := time.Now()
			_, err := Retry(ctx, func() {}, func(ctx context.Context) (bool, error) {
				if delay == 0 {
					return false, &Transient{Err: errDown, Poll: true}
				}
				return true, answerAfter(ctx, delay, nil)
			})
			if took := time.Since(start).Truncate(time.Second); !errors.Is(err, want) || took != max(delay, 5*time.Second) {
				t.Errorf("%v after %s", err, took)
			}
		})
	}
}

func TestLostRequestsDoNotUseUpALongDeadline(t *testing.T) {
	for lost, want := range map[int32]error{3: nil, 1: errDown} {
		synctest.Test(t, func(t *testing.T) {
			var tries atomic.Int32
			start := time.Now()
			_, err := Retry(t.Context(), func() {}, func(ctx context.Context) (bool, error) {
				if tries.Add(1) <= lost {
					return false, answerAfter(ctx, time.Hour, nil)
				}
				return true, want
			})
			if !errors.Is(err, want) || time.Since(start) > 40*time.Second {
				t.Errorf("%d lost: %v after %s", lost, err, time.Since(start))
			}
		})
	}
}
