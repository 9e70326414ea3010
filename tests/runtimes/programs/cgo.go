// One goroutine sleeps in C, and one computes there. It prints what Go says of their callers.
package main

/*
#include <unistd.h>

static volatile long sum;

static __attribute__((noipa)) int rest(void) { return sleep(600) + 1; }
static __attribute__((noipa)) int spin(void) { while (++sum) {} return 1; }
*/
import "C"

import (
	"encoding/json"
	"os"
	"runtime"
	"strings"
	"syscall"
)

type thread struct {
	Tid    int      `json:"tid"`
	Frames []string `json:"frames"`
}

var told = make(chan thread)

func wait()    { C.rest() }
func compute() { C.spin() }

func descend(depth int, work func()) {
	if depth > 0 {
		descend(depth-1, work)
		return
	}
	seen, callers := thread{Tid: syscall.Gettid()}, make([]uintptr, 32)
	frames := runtime.CallersFrames(callers[:runtime.Callers(1, callers)])
	for frame, _ := frames.Next(); frame.PC != 0; frame, _ = frames.Next() {
		if strings.HasPrefix(frame.Function, "main.") {
			seen.Frames = append(seen.Frames, frame.Function)
		}
	}
	told <- seen
	work()
}

func serve(work func()) {
	runtime.LockOSThread()
	descend(3, work)
}

func main() {
	go serve(wait)
	waiter := <-told
	go serve(compute)
	json.NewEncoder(os.Stdout).Encode(map[string]thread{"waiter": waiter, "worker": <-told})
	select {}
}
