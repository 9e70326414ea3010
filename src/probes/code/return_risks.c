#include "return_risks.h"

#include "call_places.h"
#include "host_kernel.h"

#include <fnmatch.h>
#include <gelf.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define SWITCHING_FUNCTIONS "@(swapcontext|setcontext|jump_fcontext|pthread_cancel)?(@*)"

/* The C library's functions are judged by name, since their code is full of rare paths. */
static const struct {
	const char *pattern, *reason;
} library_functions[] = {
	{"*(_)@(?(sig)setjmp|?(sig)longjmp*|@(get|set|swap)context|vfork|clone*)",
	 "it returns twice, or on another stack"},
	{"*(_)@(dl?(m)open|dl?(v)sym|backtrace)", "it goes by its return address"},
	{"*(_)@(qsort*|bsearch|lfind|lsearch|t@(search|find|delete|walk|destroy)*|?(n)ftw*|scandir*|"
	 "glob*|dl_iterate_phdr|pthread_once|call_once|*exit|libc_start_main)",
	 "it calls back code that may throw an exception"},
	{"*(_)?(libc_)@(?(p)@(read|write)?(v|v2|64|v64)|open?(at)?(64)|creat*|close|fcntl*|lockf*|"
	 "f?(data)sync|msync|accept?(4)|connect|@(send|recv)*|?(p)@(poll|select)|epoll_?(p)wait*|"
	 "?(u|nano|clock_nano)sleep|pause|sig@(suspend|*wait*)|wait*|system|tcdrain|aio_suspend|"
	 "mq_*@(send|receive)|msg@(snd|rcv)|sem_*wait|pthread_@(cond_*wait|*join*|testcancel)|"
	 "getaddrinfo|getrandom)",
	 "a thread that is cancelled there would skip its destructors"},
};

const char *returns_never_safe(const struct binary *binary)
{
	return binary->kind == BUILD_USER && elf_section(&binary->file, ".go.buildinfo")
		       ? "a return probe would crash a Go program"
		       : NULL;
}

/* Whether it defines or uses such a symbol. */
static bool has_symbol(const struct elf_file *file, const char *pattern, bool must_define)
{
	GElf_Shdr header;
	GElf_Sym symbol;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		Elf_Data *table = gelf_getshdr(section, &header) && (header.sh_type == SHT_DYNSYM ||
								     header.sh_type == SHT_SYMTAB)
					  ? elf_getdata(section, NULL)
					  : NULL;
		for (int i = 0; table && gelf_getsym(table, i, &symbol); i++) {
			const char *name = elf_strptr(file->elf, header.sh_link, symbol.st_name);
			if (name && (!must_define || symbol.st_shndx != SHN_UNDEF) &&
			    fnmatch(pattern, name, FNM_EXTMATCH) == 0)
				return true;
		}
	}
	return false;
}

static void exit_as_reached(int signal)
{
	(void)signal;
	_exit(EXIT_SUCCESS);
}

/* Outside a return probe, that system call raises SIGILL if the kernel has it. */
static bool return_call_is_reached(bool under_filter)
{
	pid_t pid = fork();
	if (pid == 0) {
		struct sock_filter rules[] = {
			BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
			BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, RETURN_PROBE_SYSTEM_CALL, 0, 1),
			BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
			BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		};
		struct sock_fprog filter = {.len = ARRAY_SIZE(rules), .filter = rules};
		signal(SIGILL, exit_as_reached);
		if (under_filter && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0)
			prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
		_exit(syscall(RETURN_PROBE_SYSTEM_CALL) < 0 && errno == ENOSYS);
	}
	int status = 0;
	return pid > 0 && TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) == pid && !status;
}

struct program_traits {
	bool is_c_library, is_library, unwinds, switches;
};

static const char *library_risk(const struct probe *probe)
{
	char name[sizeof(probe->name.text)];
	snprintf(name, sizeof(name), "%s", probe->name.text);
	char *suffix = strstr(name, RETURN_SUFFIX);
	if (suffix)
		*suffix = '\0';
	for (size_t i = 0; i < ARRAY_SIZE(library_functions); i++)
		if (fnmatch(library_functions[i].pattern, name, FNM_EXTMATCH) == 0)
			return library_functions[i].reason;
	return NULL;
}

static const char *function_risk(const struct elf_file *file, struct program_traits traits,
				 const struct probe *probe)
{
	if (traits.is_c_library)
		return library_risk(probe);
	struct callee callee = {.file = file, .debug = &(struct elf_file){0}};
	AUTO_VALUE(call_places_clear) struct call_places places = {0};
	bool is_read = elf_address_of(file, strtoull(probe->place, NULL, 0), &callee.address) &&
		       call_places_find(&callee, &places) == 0;
	if (is_read && !places.calls_others)
		return NULL;
	if (traits.unwinds)
		return "an exception or a panic that passed through it would abort the program";
	if (traits.switches)
		return "the program switches stacks or cancels threads, which would go wrong there";
	return traits.is_library && places.calls_by_pointer
		       ? "it calls back code that may throw an exception"
		       : NULL;
}

const struct probe *returns_find_risk(const struct binary *binary, const struct probe_set *set,
				      const char **ret_reason)
{
	const struct probe *first = NULL;
	vec_each(probe, &set->all)
		first = first || !probe->is_return ? first : probe;
	const struct elf_file *file = &binary->file;
	if (!first || binary->kind != BUILD_USER || !file->elf)
		return NULL;
	*ret_reason = returns_never_safe(binary);
	if (!*ret_reason && return_call_is_reached(false) && !return_call_is_reached(true))
		*ret_reason = "this kernel would let a seccomp filter kill the program there";
	if (*ret_reason)
		return first;
	GElf_Ehdr header = {0};
	gelf_getehdr(file->elf, &header);
	bool is_shared = header.e_type == ET_DYN;
	struct program_traits traits = {
		.is_c_library = is_shared && has_symbol(file, "__libc_start_main", true) &&
				!has_symbol(file, "_start", true),
		.is_library = is_shared && !elf_section(file, ".interp"),
		.unwinds = elf_section(file, ".gcc_except_table") ||
			   has_symbol(file, "__cxa_throw?(@*)", false),
		.switches = has_symbol(file, SWITCHING_FUNCTIONS, false),
	};
	vec_each(probe, &set->all)
		if (probe->is_return && (*ret_reason = function_risk(file, traits, probe)))
			return probe;
	return NULL;
}
