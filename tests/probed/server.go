// Calls that grow their stacks, change threads, panic, or never return.
package main

import (
	"fmt"
	"os"
	"runtime"
	"sync"
	"time"
)

type Server struct{ name string }

//go:noinline
func grow(depth int) int {
	var room [512]byte
	if depth == 0 {
		time.Sleep(20 * time.Millisecond)
		return 1
	}
	room[depth] = 1
	return grow(depth-1) + int(room[depth/2*2])
}

//go:noinline
func (server *Server) Handle(request int) int {
	var room [16384]byte
	room[request] = 1
	if request%10 == 9 {
		panic(server.name)
	}
	runtime.GC()
	return func() int { return grow(100) }() + int(room[3])
}

//go:noinline
func hang(forever chan int) {
	<-forever
}

func main() {
	if len(os.Args) > 1 {
		go hang(make(chan int))
		time.Sleep(time.Hour)
	}
	var group sync.WaitGroup
	results := make([]int, 50)
	for request := range results {
		group.Add(1)
		go func(request int) {
			defer group.Done()
			defer func() { recover() }()
			results[request] = (&Server{"shop"}).Handle(request)
		}(request)
	}
	group.Wait()
	fmt.Println(results)
}
