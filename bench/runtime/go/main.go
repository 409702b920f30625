// Command bench is Go's side of the runtime benchmark: bench CASE N [TRACE].
// Each case does N operations, checks its result, and is reported as one line of JSON.
package main

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"runtime"
	"runtime/trace"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// The same sizes as in src/lib.rs.
const (
	crowd   = 100
	sources = 4
	stage   = 8
	buffer  = 128
	message = 64
)

var (
	total       atomic.Int64
	p99         time.Duration
	parkedBytes int64
)

var cases = map[string]func(n int64){
	"spawn": spawn, "pingpong": pingpong, "yield": yield, "yield-local": yield, "select": selectFour,
	"pipeline": pipeline, "mutex": mutex, "timers": timers, "echo": echo, "parked": parked,
}

func main() {
	if len(os.Args) < 3 || cases[os.Args[1]] == nil {
		log.Fatal("usage: bench CASE N [TRACE]")
	}
	n := must(strconv.ParseInt(os.Args[2], 10, 64))
	if len(os.Args) > 3 {
		expect(trace.Start(must(os.Create(os.Args[3]))), nil)
	}
	start := time.Now()
	cases[os.Args[1]](n)
	trace.Stop()
	fmt.Printf(`{"wall_ns": %d, "p99_ns": %d, "bytes": %d}`+"\n", time.Since(start), p99, parkedBytes)
}

// spawn starts n goroutines and waits for them.
func spawn(n int64) {
	var group sync.WaitGroup
	for i := range n {
		group.Add(1)
		go func() {
			defer group.Done()
			total.Add(i)
		}()
	}
	group.Wait()
	expect(total.Load(), sumBelow(n))
}

// pingpong makes n round trips over unbuffered channels.
func pingpong(n int64) {
	ping, pong := make(chan int64), make(chan int64)
	go func() {
		for ball := range ping {
			pong <- ball + 1
		}
	}()
	var ball int64
	for range n {
		ping <- ball
		ball = <-pong
	}
	close(ping)
	expect(ball, n)
}

// yield has a crowd of goroutines give way n times in all.
func yield(n int64) {
	var group sync.WaitGroup
	for range crowd {
		group.Go(func() {
			var turns int64
			for ; turns < n/crowd; turns++ {
				runtime.Gosched()
			}
			total.Add(turns)
		})
	}
	group.Wait()
	expect(total.Load(), n)
}

// selectFour receives n values from four busy unbuffered channels.
func selectFour(n int64) {
	var channels [sources]chan int64
	for c := range channels {
		channel := make(chan int64)
		channels[c] = channel
		go func() {
			for i := range n / sources {
				channel <- i
			}
		}()
	}
	var sum int64
	for range n {
		select {
		case value := <-channels[0]:
			sum += value
		case value := <-channels[1]:
			sum += value
		case value := <-channels[2]:
			sum += value
		case value := <-channels[3]:
			sum += value
		}
	}
	expect(sum, sources*sumBelow(n/sources))
}

// pipeline passes n values through three stages and two buffered channels.
func pipeline(n int64) {
	jobs, results := make(chan int64, buffer), make(chan int64, buffer)
	var producers, workers, consumers sync.WaitGroup
	for range stage {
		producers.Go(func() {
			for i := range n / stage {
				jobs <- i
			}
		})
		workers.Go(func() {
			for job := range jobs {
				results <- 2 * job
			}
		})
		consumers.Go(func() {
			var sum int64
			for result := range results {
				sum += result
			}
			total.Add(sum)
		})
	}
	producers.Wait()
	close(jobs)
	workers.Wait()
	close(results)
	consumers.Wait()
	expect(total.Load(), 2*stage*sumBelow(n/stage))
}

// mutex has a crowd of goroutines take one lock n times in all.
func mutex(n int64) {
	var (
		lock    sync.Mutex
		counter int64
		group   sync.WaitGroup
	)
	for range crowd {
		group.Go(func() {
			for range n / crowd {
				lock.Lock()
				counter++
				lock.Unlock()
			}
		})
	}
	group.Wait()
	expect(counter, n)
}

// timers has n goroutines sleep and then time out on a receive, none of them early.
func timers(n int64) {
	var group sync.WaitGroup
	for i := range n {
		group.Go(func() {
			start, silent := time.Now(), make(chan struct{})
			pause := time.Duration(1+i%100) * time.Millisecond
			time.Sleep(pause)
			select {
			case <-silent:
			case <-time.After(pause):
				if time.Since(start) >= 2*pause {
					total.Add(1)
				}
			}
		})
	}
	group.Wait()
	expect(total.Load(), n)
}

// echo makes n round trips over a crowd of TCP connections, with both ends in this process.
func echo(n int64) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	var clients [crowd]net.Conn
	for c := range clients {
		clients[c] = must(net.Dial("tcp", listener.Addr().String()))
		server := must(listener.Accept())
		go func() {
			buffer := make([]byte, 1024)
			for {
				count, err := server.Read(buffer)
				if err != nil {
					return
				}
				must(server.Write(buffer[:count]))
			}
		}()
	}
	var (
		latencies [crowd][]time.Duration
		group     sync.WaitGroup
	)
	for c, client := range clients {
		group.Go(func() {
			defer client.Close()
			var mine []time.Duration
			request, reply := make([]byte, message), make([]byte, message)
			for i := range n / crowd {
				start := time.Now()
				for at := range request {
					request[at] = byte(i)
				}
				must(client.Write(request))
				must(io.ReadFull(client, reply))
				mine = append(mine, time.Since(start))
				expect(bytes.Equal(reply, request), true)
			}
			latencies[c] = mine
		})
	}
	group.Wait()
	all := slices.Concat(latencies[:]...)
	expect(int64(len(all)), n)
	slices.Sort(all)
	p99 = all[n*99/100]
}

// parked measures the resident memory of n goroutines that wait on one channel.
func parked(n int64) {
	before, release := residentBytes(), make(chan struct{})
	for range n {
		go func() {
			total.Add(1)
			<-release
			total.Add(-1)
		}()
	}
	for total.Load() != n {
		time.Sleep(time.Millisecond)
	}
	parkedBytes = residentBytes() - before
	close(release)
	for total.Load() != 0 {
		time.Sleep(time.Millisecond)
	}
}

func residentBytes() int64 {
	var size, resident int64
	must(fmt.Sscan(string(must(os.ReadFile("/proc/self/statm"))), &size, &resident))
	return resident * int64(os.Getpagesize())
}

func sumBelow(n int64) int64 { return n * (n - 1) / 2 }

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func expect[T comparable](got, want T) {
	if got != want {
		log.Fatalf("got %v, want %v", got, want)
	}
}
