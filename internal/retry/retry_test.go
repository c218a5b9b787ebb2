package retry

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
	err = Do(ctx, func() { count.Add(1) }, func(ctx context.Context) error { return try(ctx, time.Since(start)) })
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

func TestASlowServerGetsLongerTries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, _, err := within30s(func(ctx context.Context, _ time.Duration) error {
			select {
			case <-time.After(8 * time.Second):
				return nil
			case <-ctx.Done():
				return &Transient{Err: errCut}
			}
		})
		if err != nil {
			t.Error(err)
		}
	})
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
	err := Do(ctx, func() {}, func(context.Context) error { cancel(); return &Transient{Err: errDown} })
	if !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}
