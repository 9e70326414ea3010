// A web server of goroutines. Its routes are those of the other servers.
package main

import (
	"io"
	"log"
	"net/http"
	"os"
	"runtime"
	"sync"
	"time"
)

const stall = 300 * time.Millisecond

var catalogue sync.Mutex
var news = make(chan bool)

//go:noinline
func compute() {
	for deadline := time.Now().Add(stall); time.Now().Before(deadline); {
	}
}

type link struct{ next *link }

var chain *link

// One long chain cannot be marked by several threads at once.
func grow() {
	for i := 0; i < 30000000; i++ {
		chain = &link{chain}
	}
}

func locked(work func()) func() {
	return func() {
		catalogue.Lock()
		defer catalogue.Unlock()
		work()
	}
}

func poll() {
	select {
	case <-news:
	case <-time.After(1500 * time.Millisecond):
	}
}

func publish() {
	select {
	case news <- true:
	default:
	}
}

func main() {
	routes := map[string]func(){
		"/fast":    locked(func() {}),
		"/compute": compute,
		"/lock":    locked(func() { time.Sleep(stall) }),
		"/rebuild": locked(compute),
		"/grow":    grow,
		"/collect": runtime.GC,
		"/poll":    poll,
		"/publish": publish,
	}
	handle := func(reply http.ResponseWriter, request *http.Request) {
		io.Copy(io.Discard, request.Body)
		routes[request.URL.Path]()
		io.WriteString(reply, "ok")
	}
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Args[1], http.HandlerFunc(handle)))
}
