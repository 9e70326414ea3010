// Sleeps in a system call below an inlined function. It prints its thread, and its own traceback.
package main

import (
	"fmt"
	"path"
	"runtime"
	"syscall"
)

//go:noinline
func trace() *syscall.Timespec {
	callers := make([]uintptr, 32)
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers)])
	fmt.Println(syscall.Gettid())
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		fmt.Printf("%s@%s:%d\n", frame.Function, path.Base(frame.File), frame.Line)
	}
	return &syscall.Timespec{Nsec: 600e6}
}

//go:noinline
func rest() {
	syscall.Nanosleep(trace(), nil)
}

func fetch() {
	rest()
}

//go:noinline
func serve() {
	fetch()
}

func main() {
	runtime.LockOSThread()
	serve()
}
