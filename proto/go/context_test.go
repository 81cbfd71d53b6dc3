package mqsidecar

import (
	"context"
	"testing"
)

func TestAContextThatIsFirstLookedAtAfterItsCancellationIsDone(t *testing.T) {
	h := &handlerContext{context: context.Background()}
	h.cancel()
	if h.Err() != context.Canceled {
		t.Fatal("its error is", h.Err())
	}
	<-h.Done()
}

func TestAContextKeepsItsParentsValuesAndCancelsItsChildren(t *testing.T) {
	type key struct{}
	parent, stop := context.WithCancel(context.WithValue(context.Background(), key{}, "tenant"))
	h := &handlerContext{context: context.WithoutCancel(parent)}
	child, release := context.WithCancel(h)
	defer release()
	stop()
	if child.Err() != nil || child.Value(key{}) != "tenant" {
		t.Fatal("a drain gave", child.Err(), child.Value(key{}))
	}
	h.cancel()
	if child.Err() != context.Canceled {
		t.Fatal("the child's error is", child.Err())
	}
}
