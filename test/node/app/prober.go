package main

import (
	"os"
	"sync"
	"time"
)

// A stretch in which each try ran the binary. Times are in milliseconds, by the node's clock.
type gap struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
	Runs int   `json:"runs"`
}

// What came of trying one binary ten times a second.
type prober struct {
	lock    sync.Mutex
	binary  string
	last    string
	Started int64 `json:"started"`
	Latest  int64 `json:"latest"`
	// The longest wait between two tries, in which a gap would have gone unseen.
	LongestPause int64          `json:"longestPause"`
	Outcomes     map[string]int `json:"outcomes"`
	Gaps         []gap          `json:"gaps"`
}

// The first try is over when this returns.
func startProber(binary string) *prober {
	now := time.Now().UnixMilli()
	p := &prober{binary: binary, Started: now, Latest: now, Outcomes: map[string]int{}, Gaps: []gap{}}
	p.try()
	go func() {
		for range time.Tick(100 * time.Millisecond) {
			p.try()
		}
	}()
	return p
}

func (p *prober) try() {
	p.lock.Lock()
	defer p.lock.Unlock()
	child, err := os.StartProcess(p.binary, []string{p.binary}, &os.ProcAttr{})
	if err == nil {
		// The kernel has let it start. An emulated node cannot afford to run it to its end.
		child.Kill()
		child.Wait()
	}
	now, result := time.Now().UnixMilli(), outcome("ran", err)
	if result == "ran" {
		if p.last != "ran" {
			p.Gaps = append(p.Gaps, gap{From: now})
		}
		open := &p.Gaps[len(p.Gaps)-1]
		open.To, open.Runs = now, open.Runs+1
	}
	p.Outcomes[result]++
	p.LongestPause = max(p.LongestPause, now-p.Latest)
	p.last, p.Latest = result, now
}
