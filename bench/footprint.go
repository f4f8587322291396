package main

import (
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/test/rig"
)

const memoryTarget = 192 // MiB

// fromProc reads one number about a process from Linux, or 0.
func fromProc(n *rig.Node, file, label string) (value float64) {
	content, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", n.Cmd.Process.Pid, file))
	_, rest, _ := strings.Cut("\n"+string(content), "\n"+label+":")
	_, _ = fmt.Sscan(rest, &value)
	return value
}

// processorTime adds up the threads of a node. It misses threads that have ended, and Go ends none.
func processorTime(s *scenario, n *rig.Node) (total time.Duration) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", n.Cmd.Process.Pid)) // the pattern is sound
	for _, thread := range threads {
		var spent time.Duration
		content, _ := os.ReadFile(thread) // it may have ended
		_, _ = fmt.Sscan(string(content), &spent)
		total += spent
	}
	if total == 0 {
		s.Fatalf("this system does not report processor time")
	}
	return total
}

// coresUsed watches a node for a while.
func coresUsed(s *scenario, n *rig.Node, span time.Duration) float64 {
	before := processorTime(s, n)
	time.Sleep(span)
	return (processorTime(s, n) - before).Seconds() / span.Seconds()
}

// peakMemory returns the most anonymous memory, in MiB, that a node holds during f.
func peakMemory(s *scenario, n *rig.Node, f func()) (peak float64) {
	var watcher sync.WaitGroup
	var done atomic.Bool
	watcher.Go(func() {
		for ; !done.Load(); time.Sleep(20 * time.Millisecond) {
			peak = max(peak, fromProc(n, "status", "RssAnon")/1024)
		}
	})
	func() {
		defer watcher.Wait()
		defer done.Store(true)
		f()
	}()
	if peak == 0 {
		s.Fatalf("this system does not report anonymous memory")
	}
	return peak
}

func diskUse(dir string) (bytes float64) {
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		var stat syscall.Stat_t
		if syscall.Lstat(path, &stat) == nil {
			bytes += float64(stat.Blocks) * 512
		}
		return nil
	})
	return bytes
}

// deviceWrites counts all that the gateway writes, up to and including a sweep, for puts that each
// have a sync to themselves.
func deviceWrites(s *scenario) {
	const count, every = 350, 100 * time.Millisecond
	gateway := storing(s)
	send := putsTo(gateway).connect(s)
	time.Sleep(2 * time.Second) // for the reserve file
	before := fromProc(gateway, "io", "write_bytes")
	for n := range count {
		rig.Must(s, send(mixed()[n]))
		time.Sleep(every)
	}
	s.atMost("KiB written to the device for a lone 1 KiB put", (fromProc(gateway, "io", "write_bytes")-before)/count/1024, 32)
}

func backlogs(s *scenario) {
	s.part(func(s *scenario) { backlog(s, "1 KiB", mixed(), *scale*(2<<30)) })
	s.part(func(s *scenario) { backlog(s, "1 MiB", events(64, 1<<20), *scale*(2<<30)) })
	s.part(func(s *scenario) { backlog(s, "64 KiB", events(1000, 64<<10), *scale*(20<<30)) })
}

func backlog(s *scenario, size string, bodies [][]byte, bytes float64) {
	const stretches = 30
	name := fmt.Sprintf("%.3g GiB of %s messages: ", bytes/(1<<30), size)
	gateway := storing(s)
	senders := putsTo(gateway).senders(s, 16)
	each := int64(bytes) / int64(len(bodies[0])) / stretches
	var rates []float64
	s.atMost(name+"MiB of anonymous memory", peakMemory(s, gateway, func() {
		for range stretches {
			var sent atomic.Int64
			rates = append(rates, press(s, senders, bodies, func(time.Duration) bool { return sent.Add(1) <= each }).perSecond)
		}
	}), memoryTarget)
	s.atLeast(name+"put rate in the last sixth, as a ratio to the first", quantile(rates[stretches-5:], 0.5)/quantile(rates[:5], 0.5), 0.8)
	s.figure(name+"puts a second", quantile(rates, 0.5))
	if size != "1 KiB" {
		s.atMost(name+"size on disk, as a ratio to raw", diskUse(gateway.DataDir)/bytes, 1.0/3)
	}
	killed := time.Now()
	gateway.Kill()
	rig.Must(s, putsTo(gateway.Start()).connect(s)(bodies[0]))
	s.atMost(name+"seconds from kill -9 to the next put", time.Since(killed).Seconds(), 2)
	if depth := gateway.Xmitq("X1").Depth; depth != int(each)*stretches+1 {
		s.Fatalf("%d messages were put, and %d are there", each*stretches+1, depth)
	}
}

func largeMessages(s *scenario) {
	_, addresses := rig.Targets(s, *gatewayBinary, 1)
	gateway := s.node("GW", rig.Routes{Addresses: addresses, Queue: "max_message_size: 100MiB"})
	var senders []sender
	for range 10 {
		queue := open(s, dial(s, gateway), "RQ", mq.OpenOutput)
		senders = append(senders, func([]byte) error {
			_, err := queue.Put(client.NewPut(mq.NewDescriptor(), 0, mq.MaxMessage), io.Reader(rand.NewChaCha8([32]byte{})))
			return err
		})
	}
	s.atMost("ten 100 MiB messages at once, put and delivered: MiB of anonymous memory", peakMemory(s, gateway, func() {
		var sent atomic.Int64
		press(s, senders, [][]byte{nil}, func(time.Duration) bool { return sent.Add(1) <= 10 })
		gateway.AwaitDrained()
	}), memoryTarget)
}

func idle(s *scenario) {
	const span = 20 * time.Second
	_, addresses := rig.Targets(s, *gatewayBinary, 10)
	gateway := s.node("GW", rig.Routes{Addresses: addresses}).AwaitRunning()
	before := processorTime(s, gateway)
	s.atMost("idle with ten channels: MiB of anonymous memory", peakMemory(s, gateway, func() { time.Sleep(span) }), 48)
	s.atMost("idle with ten channels: MiB resident, with the program's own pages", fromProc(gateway, "status", "VmRSS")/1024, 48)
	s.atMost("idle with ten channels: per cent of a core", 100*(processorTime(s, gateway)-before).Seconds()/span.Seconds(), 1)
}

// openUnits compares a client's puts to a gateway that holds large uncommitted units, and to one
// that holds none.
func openUnits(s *scenario) {
	const connections, messages = 50, 10_000
	crowded := storing(s)
	bodies := events(1000, 2<<10)
	var rates []rate
	peak := peakMemory(s, crowded, func() {
		var filling errgroup.Group
		for range connections {
			send := senderTo(open(s, dial(s, crowded), "RQ", mq.OpenOutput), mq.PutSyncpoint)
			filling.Go(func() (err error) {
				for n := 0; n < messages && err == nil; n++ {
					err = send(bodies[n%len(bodies)])
				}
				return err
			})
		}
		rig.Must(s, filling.Wait())
		rates = interleave(s, "beside open units", entrant{contender{"none", putsTo(storing(s)).connect}, 1}, entrant{contender{"fifty", putsTo(crowded).connect}, 1})
	})
	s.atMost("MiB of memory with fifty open units of 10,000 messages of 2 KiB", peak, 256)
	s.atLeast("another client's puts, as a ratio to those with none", rates[1].Median/rates[0].Median, 0.7)
}
