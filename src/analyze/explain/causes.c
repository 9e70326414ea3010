#include "causes.h"

const struct cause_type cause_unknown = {
	.name = "unknown",
	.phrase = "held up by something that the recording does not show",
	.advice = "see whether `lookback info` shows lost events or a notice for this snapshot",
	.is_unknown = true};
const struct cause_type cause_no_history = {
	.name = "no_history",
	.phrase = "from before the history begins",
	.advice = "give the recorder more --memory, and wait for the next stall",
	.fixed_detail = "too little history",
	.lacks_memory = true,
	.is_unknown = true};
const struct cause_type cause_deadlock = {
	.name = "deadlock",
	.phrase = "in a deadlock, waiting for a lock that {other} holds",
	.advice =
		"restart the process, and have {function} take its locks in the order that {other} does",
	.is_permanent = true};
const struct cause_type cause_irq = {
	.name = "irq",
	.phrase = "held up by the interrupt handler of some device",
	.detailed_phrase = "held up by the interrupt handler {detail}",
	.advice =
		"see how often that happens with `lookback top --kind irq`, and move the interrupt to another CPU",
	.is_external = true};
const struct cause_type cause_irqoff = {
	.name = "irqoff",
	.phrase = "keeping interrupts off",
	.advice =
		"look for a fix of {function} in a newer kernel or driver, or keep {root} on other CPUs",
	.other_role = OTHER_ENDS_CHAIN};
const struct cause_type cause_sleep = {
	.name = "sleep",
	.phrase = "asleep until a timer fired",
	.detailed_phrase = "waiting for {detail} until it timed out",
	.repeated_phrase = "polling or pausing, with {count} sleeps",
	.repeated_detailed_phrase = "retrying a wait for {detail}, which timed out {count} times",
	.advice = "find out why {function} sleeps or times out while others wait for it",
	.repeated_advice =
		"find out why {function} sleeps so often, and if it polls, who was slow to provide what it needs"};
const struct cause_type cause_running = {
	.name = "running",
	.phrase = "running",
	.advice = "make {function} do less at a time, or run it where nothing waits for it",
	.is_own_work = true};
const struct cause_type cause_gc = {
	.name = "gc",
	.phrase = "collecting garbage",
	.detailed_phrase = "collecting garbage, because of {detail}",
	.advice =
		"give the process a larger heap, have it keep or allocate less, or remove what asks for collections",
	.is_of_process = true};
const struct cause_type cause_io = {
	.name = "io",
	.phrase = "waiting for a block device",
	.detailed_phrase = "waiting for a block device, for {detail}",
	.advice = "see which disk is slow, and how often, with `lookback top --kind io`"};
const struct cause_type cause_network = {
	.name = "network",
	.phrase = "waiting for the network",
	.detailed_phrase = "waiting for the network, with {detail}",
	.advice = "find out why {peer} was slow, with `lookback explain` if it runs there too"};
const struct cause_type cause_stopped = {
	.name = "stopped",
	.phrase = "stopped by a signal or a debugger",
	.advice = "find out who sent SIGSTOP to {root}, or attached a debugger to it",
	.is_of_process = true};

#define OTHER_SIDE_UNKNOWN                                   \
	.phrase = "waiting for something that is not known", \
	.detailed_phrase = "waiting for {detail}, whose other side is not known"
const struct cause_type cause_lock = {
	.name = "lock",
	OTHER_SIDE_UNKNOWN,
	.advice = "look at what else takes the lock that {function} waits for"};
const struct cause_type cause_wait = {
	.name = "wait",
	OTHER_SIDE_UNKNOWN,
	.advice = "look at what should have ended the wait in {function}"};
