#include "code_owners.h"

#include "stack_search.h"

/* Ways of waiting, and libraries that are compiled into a program. Only their callers say why. */
static bool is_plumbing(const char *function)
{
	return starts_with_any(function,
			       ANY_OF("WaitEventSetWait", "WaitLatch", "ProcSleep", "WaitOnLock",
				      "LockAcquire", "PGSemaphoreLock", "pg_usleep",
				      "PyThread_acquire_lock", "uv_cond_wait", "uv_sem_wait",
				      "std::", "runtime.", "runtime/", "internal/", "syscall.",
				      "sync.", "time."));
}

bool is_system_call_stub(const char *function)
{
	return !strcmp(function, "sccp") ||
	       starts_with_any(function, ANY_OF("__syscall", "__internal_syscall", "__cp_"));
}

/* In a static program, no file's name gives the C library away. */
static bool is_c_library(const char *function)
{
	static const char *const names[] = {
		"_start",  "clock_nanosleep", "nanosleep", "usleep",	"sleep",
		"read",	   "write",	      "poll",	   "ppoll",	"select",
		"pselect", "epoll_wait",      "recv",	   "recvfrom",	"recvmsg",
		"send",	   "sendto",	      "sendmsg",   "accept",	"accept4",
		"connect", "epoll_pwait",     "fsync",	   "fdatasync", "wait4",
		"waitpid", "syscall",	      "sem_wait",  "flock",	"clock_gettime"};
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (strcmp(function, names[i]) == 0)
			return true;
	return is_system_call_stub(function) ||
	       starts_with_any(function, ANY_OF("pthread_", "__pthread_", "___pthread_", "__libc_",
						"__futex_", "__lll_", "__new_sem_", "__clock_",
						"__timedwait", "_IO_"));
}

static enum ownership of_script(const struct location *location)
{
	const char *file = location->file ?: "<";
	if (contains_any(file, ANY_OF("/site-packages/", "/dist-packages/", "/node_modules/")))
		return OWNED_BY_PACKAGE;
	return strstr(file, "/lib/python3") || strstr(file, "/lib64/python3") ||
			       starts_with_any(file, ANY_OF("<frozen", "node:")) || !location->file
		       ? OWNED_BY_LANGUAGE
		       : OWNED_BY_PROGRAM;
}

static enum ownership of_method(const char *function)
{
	if (strstr(function, "$$Lambda") ||
	    starts_with_any(function, ANY_OF("java.", "javax.", "jdk.", "sun.", "com.sun.",
					     "kotlin.", "scala.", "clojure.")))
		return OWNED_BY_LANGUAGE;
	return starts_with_any(function,
			       ANY_OF("jakarta.", "org.apache.", "org.eclipse.", "org.hibernate.",
				      "org.springframework.", "org.postgresql.", "com.mysql.",
				      "com.zaxxer.", "com.google.", "com.fasterxml.", "io.netty.",
				      "io.grpc.", "okhttp3.", "okio.", "reactor.", "ch.qos.",
				      "org.slf4j."))
		       ? OWNED_BY_PACKAGE
		       : OWNED_BY_PROGRAM;
}

enum ownership frame_ownership(const struct frame *frame)
{
	if (frame->kernel || !frame->function || frame_is_mark(frame))
		return OWNED_BY_SYSTEM;
	if (frame_is_managed(frame))
		return strcmp(frame->location->language, "java") == 0  ? of_method(frame->function)
		       : strcmp(frame->location->language, "jit") == 0 ? OWNED_BY_PROGRAM
								       : of_script(frame->location);
	/* An inlined function may be a small helper, so its caller stands for it. */
	bool is_system = frame_is_inlined(frame) || is_plumbing(frame->function) ||
			 is_c_library(frame->function) ||
			 (frame->place.file && is_system_library(frame->place.file->path));
	return is_system ? OWNED_BY_SYSTEM : OWNED_NATIVE;
}
