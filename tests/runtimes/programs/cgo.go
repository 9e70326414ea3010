// Go calls C, which calls Go, which calls C, which sleeps. It prints what Go says of its frames.
package main

/*
#include <unistd.h>

void callBack(void);

static __attribute__((noinline)) int visit(void) { callBack(); return 1; }
static __attribute__((noinline)) int rest(void) { return sleep(600) + 1; }
*/
import "C"

import (
	"fmt"
	"syscall"
)

//export callBack
func callBack() {
	fmt.Println(syscall.Gettid())
	C.rest()
}

func serve() {
	C.visit()
}

func main() {
	serve()
}
