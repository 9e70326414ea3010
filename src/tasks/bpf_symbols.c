#include "bpf_symbols.h"

#include "clocks.h"
#include "formatted.h"
#include "state.h"

#include <bpf/bpf.h>
#include <inttypes.h>

#define PROGRAMS_MAX 4096
#define FUNCTIONS_MAX 256

void bpf_symbol_append(struct bytes *records, uint64_t time_ns, uint64_t start, uint64_t bytes,
		       const char *name)
{
	state_record_append(
		records,
		&(struct state_record){.type = STATE_PAST_SYMBOL,
				       .time_ns = time_ns,
				       .past_symbol = {.start = start,
						       .bytes = bytes,
						       .until_ns = *name ? UINT64_MAX : time_ns},
				       .text = {name, BPF_MODULE}});
}

/* All its functions get the program's name, in the form that the kernel gives the first. */
static void seed_program(int fd, uint64_t time_ns, struct bytes *records)
{
	uint64_t starts[FUNCTIONS_MAX] = {0}, tag;
	uint32_t sizes[FUNCTIONS_MAX] = {0};
	struct bpf_prog_info info = {.nr_jited_ksyms = FUNCTIONS_MAX,
				     .jited_ksyms = (uintptr_t)starts,
				     .nr_jited_func_lens = FUNCTIONS_MAX,
				     .jited_func_lens = (uintptr_t)sizes};
	if (bpf_obj_get_info_by_fd(fd, &info, &(uint32_t){sizeof(info)}) < 0)
		return;
	memcpy(&tag, info.tag, sizeof(tag));
	struct formatted name = formatted("bpf_prog_%016" PRIx64 "%s%s", be64toh(tag),
					  *info.name ? "_" : "", info.name);
	for (size_t i = 0; i < FUNCTIONS_MAX && starts[i]; i++)
		bpf_symbol_append(records, time_ns, starts[i], sizes[i], name.text);
}

void bpf_symbols_seed(struct bytes *records)
{
	uint32_t id = 0;
	for (int i = 0; i < PROGRAMS_MAX && bpf_prog_get_next_id(id, &id) == 0; i++) {
		AUTO_CLOSE int fd = bpf_prog_get_fd_by_id(id);
		if (fd >= 0)
			seed_program(fd, monotonic_ns(), records);
	}
}
