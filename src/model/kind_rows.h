/*
 * One row for each kind of latency: its constant, its number, its name, its traits (see
 * kind_traits.h), and members of struct kind_facts (see kinds.h). Whoever includes this defines
 * KIND.
 *
 * The numbers are stored in files. Add a row at the end, and never change or reuse a number.
 */
/* clang-format off */
KIND(LATENCY_RUNQ, 0, "runq",
     KIND_HAS_PROFILE | KIND_IS_DEFAULT | KIND_BY_PROCESS | KIND_CAN_BE_OPEN | KIND_NAMES_TASK,
     .stall_phrase = "{task} waited {time} for a CPU",
     .measures = "runnable but not running", .key = KEY_PROCESS, .key_title = "PROCESS",
     .key_field = LABEL("throttled_ns"), .table_floor_us = 100, .ring_floor_us = 10000)
KIND(LATENCY_BLOCKED, 1, "blocked",
     KIND_HAS_PROFILE | KIND_IS_DEFAULT | KIND_BY_PROCESS | KIND_CAN_BE_OPEN | KIND_NAMES_TASK |
     KIND_NAMES_FUNCTION,
     .stall_phrase = "{task} was in uninterruptible sleep for {time}",
     .measures = "uninterruptible sleep", .key = KEY_ADDRESS, .key_title = "CALLER",
     .table_floor_us = 1000, .ring_floor_us = 10000)
KIND(LATENCY_IO, 2, "io",
     KIND_HAS_PROFILE | KIND_IS_DEFAULT | KIND_BY_PROCESS | KIND_CAN_BE_OPEN | KIND_NAMES_ITSELF |
     KIND_OF_MACHINE,
     .stall_phrase = "The device {name} took {time} over a request that {task} sent",
     .measures = "block requests", .key = KEY_NAME, .key_title = "DEVICE",
     .optional_prefix = "/dev/", .ring_floor_us = 10000)
KIND(LATENCY_IRQ, 3, "irq",
     KIND_HAS_PROFILE | KIND_IS_DEFAULT | KIND_NAMES_ITSELF | KIND_OF_MACHINE,
     .stall_phrase = "The interrupt handler {handler} ran for {time}, and held up {task}",
     .measures = "interrupt handlers", .key = KEY_NAME, .key_title = "HANDLER",
     .ring_floor_us = 100)
/* It costs too much to be on by default; see docs/performance.md. */
KIND(LATENCY_SOFTIRQ, 4, "softirq",
     KIND_HAS_PROFILE | KIND_NAMES_ITSELF | KIND_OF_MACHINE,
     .stall_phrase = "The soft interrupt handler {handler} ran for {time}, and held up {task}",
     .measures = "soft interrupt handlers", .key = KEY_NAME, .key_title = "HANDLER",
     .has_upper_case_names = true, .ring_floor_us = 500)
KIND(LATENCY_LOCK, 5, "lock",
     KIND_HAS_PROFILE | KIND_IS_DEFAULT | KIND_BY_PROCESS | KIND_CAN_BE_OPEN | KIND_NAMES_TASK |
     KIND_NAMES_FUNCTION,
     .stall_phrase = "{task} waited {time} for a kernel lock",
     .measures = "kernel lock contention", .key = KEY_ADDRESS, .key_title = "CALLER",
     .table_floor_us = 50, .ring_floor_us = 10000)
KIND(LATENCY_RECLAIM, 6, "reclaim",
     KIND_HAS_PROFILE | KIND_IS_DEFAULT | KIND_BY_PROCESS | KIND_CAN_BE_OPEN | KIND_NAMES_TASK |
     KIND_HAS_RACING_WRITERS,
     .stall_phrase = "{task} spent {time} in one round of reclaim",
     .measures = "direct reclaim and compaction", .key = KEY_NAME, .key_title = "WORK",
     .ring_floor_us = 2000)
KIND(LATENCY_IRQOFF, 7, "irqoff",
     KIND_HAS_PROFILE | KIND_IS_DEFAULT | KIND_BY_PROCESS | KIND_NAMES_TASK | KIND_NAMES_FUNCTION |
     KIND_OF_MACHINE,
     .stall_phrase = "{task} kept interrupts off for {time}",
     .measures = "interrupts off", .key = KEY_ADDRESS, .key_title = "ADDRESS",
     .table_floor_us = 100, .ring_floor_us = 1000,
     .needs = "a kernel built with CONFIG_IRQSOFF_TRACER, or one whose memory we may read")
KIND(LATENCY_PREEMPTOFF, 8, "preemptoff",
     KIND_HAS_PROFILE | KIND_BY_PROCESS | KIND_NAMES_TASK | KIND_NAMES_FUNCTION |
     KIND_OF_MACHINE,
     .stall_phrase = "{task} kept preemption off for {time}",
     .measures = "preemption off", .key = KEY_ADDRESS, .key_title = "ADDRESS",
     .table_floor_us = 100, .ring_floor_us = 1000,
     .needs = "a kernel built with CONFIG_PREEMPT_TRACER")
KIND(LATENCY_SPAN, 9, "span",
     KIND_HAS_PROFILE | KIND_IS_DEFAULT | KIND_BY_PROCESS | KIND_CAN_BE_OPEN | KIND_NAMES_ITSELF |
     KIND_HAS_LONG_NAMES | KIND_HAS_RACING_WRITERS,
     .stall_phrase = "The span {name} of {task} took {time}",
     .measures = "programs' spans", .key = KEY_NAME, .key_title = "SPAN")
/* These three are evidence for `explain`. First: a long interruptible sleep has ended. */
KIND(LATENCY_SLEEP, 10, "sleep", 0)
/* An interrupt has ended a long wait. */
KIND(LATENCY_WAKEUP, 11, "wakeup", 0)
/* A virtual CPU did not run. */
KIND(LATENCY_PAUSE, 12, "pause", KIND_OF_MACHINE)
KIND(LATENCY_CRASH, 13, "crash", 0,
     .instant_event = LABEL("task:crash"), .key_field = LABEL("signal"))
KIND(LATENCY_REQUEST, 14, "request",
     KIND_HAS_PROFILE | KIND_IS_DEFAULT | KIND_CAN_BE_OPEN | KIND_NAMES_TASK | KIND_NAMES_ITSELF |
     KIND_HAS_LONG_NAMES | KIND_HAS_RACING_WRITERS | KIND_HAS_SERVICES,
     .stall_phrase = "A request to {name}{where} took {time}", .name_joint = " to ",
     .measures = "from a request's arrival to its reply", .key = KEY_NAME, .key_title = "SERVICE",
     .ring_floor_us = 10000, .settle_ms = 100,
     .needs = "a kernel whose memory we may read")
KIND(LATENCY_LOOP, 15, "loop",
     KIND_HAS_PROFILE | KIND_IS_DEFAULT | KIND_CAN_BE_OPEN | KIND_NAMES_TASK |
     KIND_HAS_RACING_WRITERS | KIND_HAS_SERVICES,
     .stall_phrase = "The event loop {task} stayed away from its poll for {time}",
     .name_joint = " of ",
     .measures = "event loops away from their polls", .key = KEY_NAME, .key_title = "PROCESS",
     .ring_floor_us = 10000, .settle_ms = 100,
     .needs = "the kind request")
/* These three are evidence too. First: a thread was refused a file lock, and now is again. */
KIND(LATENCY_RETRY, 16, "retry", 0)
/* It comes with a wait for a CPU, and names the cgroup whose limit that was for. */
KIND(LATENCY_THROTTLE, 17, "throttle", 0, .key = KEY_NAME)
KIND(LATENCY_RETRANSMIT, 18, "retransmit", KIND_OF_MACHINE, .key_field = LABEL("connection"))
/* clang-format on */
#undef KIND
