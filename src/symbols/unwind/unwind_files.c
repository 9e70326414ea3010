#include "unwind_files.h"

#include "fileio.h"
#include "live_process.h"
#include "runtime.h"

#include <gelf.h>

#define RULES_MAX 16384

struct place unwind_place(const struct unwind_frame *frame, uint64_t address)
{
	const struct stack_copy *copy = frame->copy;
	return copy->process ? live_process_place(copy->process, address)
			     : state_user_place(frame->unwinding->state, copy->pid, address,
						copy->time_ns);
}

static void open_file(const struct unwind_frame *frame, const struct place *place,
		      struct unwind_file *file)
{
	const struct unwinding *unwinding = frame->unwinding;
	const struct stack_copy *copy = frame->copy;
	struct mapped_address address = {
		.place = *place, .pid = copy->pid, .time_ns = copy->time_ns};
	if ((copy->process ? live_process_open(copy->process, place, &file->elf)
			   : mapped_file_open(unwinding->state, unwinding->sources, &address, 1,
					      &file->elf)) < 0)
		return;
	for (size_t i = 0; i < UNWINDERS_MAX && unwinders[i]; i++)
		if (unwinders[i]->open && !(copy->process && unwinders[i]->is_large))
			file->data[i] = unwinders[i]->open(&file->elf);
	/* A descriptor that outlived the process would keep its file system from being unmounted.
	 * The table of segments is read first, since look-ups need it. */
	if (copy->process && file->elf.fd >= 0) {
		gelf_getphdr(file->elf.elf, 0, &(GElf_Phdr){0});
		elf_cntl(file->elf.elf, ELF_C_FDDONE);
		close_fd(&file->elf.fd);
	}
}

struct unwind_file *unwind_file_of(const struct unwind_frame *frame, const struct place *place)
{
	struct unwinding *unwinding = frame->unwinding;
	if (!place->file)
		return NULL;
	uint64_t id = place->file->identity.id;
	uint32_t index = idmap_get(&unwinding->file_by_id, id);
	struct unwind_file *file =
		index != NO_INDEX ? unwinding->files.items[index] : calloc(1, sizeof(*file));
	if (index == NO_INDEX) {
		if (!file || !vec_push(&unwinding->files, file)) {
			free(file);
			return NULL;
		}
		(void)idmap_put(&unwinding->file_by_id, id, (uint32_t)unwinding->files.count - 1);
		file->id = id;
		open_file(frame, place, file);
	}
	file->used_ns = frame->copy->time_ns;
	return file;
}

static void forget_rules(struct unwind_file *file)
{
	vec_clear(&file->rules);
	idmap_clear(&file->rule_by_offset);
	idmap_clear(&file->return_addresses);
}

void unwind_file_add_rule(struct unwind_file *file, uint64_t offset, struct unwind_rule rule)
{
	if (file->rules.count + file->return_addresses.count >= RULES_MAX)
		forget_rules(file);
	(void)idmap_push(&file->rule_by_offset, offset, &file->rules, rule);
}

size_t unwind_read_code(const struct unwind_frame *frame, uint64_t address, void *to, size_t size)
{
	struct place place = unwind_place(frame, address);
	size = place.mapped ? LESSER(size, place.mapping_end - address) : 0;
	if (frame->copy->process)
		return memory_read(frame->copy->process->memory, address, to, size) ? size : 0;
	const struct unwind_file *file = unwind_file_of(frame, &place);
	ssize_t got = file && file->elf.elf ? read_at(file->elf.fd, to, size, place.offset) : 0;
	return got > 0 ? (size_t)got : 0;
}

bool may_end_signal_handlers(const struct place *place)
{
	return SIGNAL_REGISTERS_OFFSET && place->file && strcmp(place->file->path, "[vdso]") == 0;
}

bool unwind_is_return_address(const struct unwind_frame *frame, uint64_t address)
{
	struct place place = unwind_place(frame, address - 1);
	struct unwind_file *file = unwind_file_of(frame, &place);
	if (!place.mapped || may_end_signal_handlers(&place) ||
	    (file && idmap_get(&file->return_addresses, place.offset) != NO_INDEX))
		return place.mapped;
	const struct live_process *process = frame->copy->process;
	if (!file && process && process->runtime && process->runtime->is_returned_to &&
	    process->runtime->is_returned_to(process->runtime_data, address))
		return true;
	uint8_t code[CALL_MAX_BYTES];
	if (unwind_read_code(frame, address - sizeof(code), code, sizeof(code)) != sizeof(code))
		return !place.file;
	if (!arch_named(HOST_MACHINE)->ends_with_call(code))
		return false;
	if (file && file->return_addresses.count < RULES_MAX)
		(void)idmap_put(&file->return_addresses, place.offset, 0);
	return true;
}

void unwinding_expire(struct unwinding *unwinding, uint64_t before_ns)
{
	for (size_t at = unwinding->files.count; at-- > 0;) {
		struct unwind_file *file = unwinding->files.items[at];
		if (file->used_ns >= before_ns)
			continue;
		struct unwind_file *last = unwinding->files.items[--unwinding->files.count];
		unwinding->files.items[at] = last;
		(void)idmap_put(&unwinding->file_by_id, last->id, (uint32_t)at);
		idmap_remove(&unwinding->file_by_id, file->id);
		for (size_t i = 0; i < UNWINDERS_MAX; i++)
			if (file->data[i])
				unwinders[i]->close(file->data[i]);
		elf_file_close(&file->elf);
		forget_rules(file);
		free(file);
	}
}

void unwinding_clear(struct unwinding *unwinding)
{
	unwinding_expire(unwinding, UINT64_MAX);
	vec_clear(&unwinding->files);
	idmap_clear(&unwinding->file_by_id);
}
