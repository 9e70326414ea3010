#include "call_places.h"

#include "fileio.h"
#include "units.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <gelf.h>

#define PARTS_MAX 64
#define SCAN_BYTES MIB

DEFINE_AUTO(Dwarf_CFI *, dwarf_cfi_end)

bool addresses_have(const addresses *list, uint64_t address)
{
	for (size_t i = 0; list && i < list->count; i++)
		if (list->items[i] == address)
			return true;
	return false;
}

/* The first instruction from here that takes a probe, if all before it are plain. Else 0. */
static uint64_t first_place(const struct elf_file *file, uint64_t address)
{
	struct instruction each;
	for (uint64_t at = address;
	     at - address <= PROBE_DISTANCE_MAX && instruction_at(file, at, &each);
	     at += each.bytes) {
		if (each.takes_probe && !each.is_wide_nop && !each.is_landing_mark)
			return at;
		if (each.kind != INSTRUCTION_PLAIN)
			break;
	}
	return 0;
}

/* Whether the function surely has a frame at this address, which it has not at a tail call. */
static bool is_within_frame(const struct arch *arch, Dwarf_CFI *tables, uint64_t address)
{
	AUTO_FREE Dwarf_Frame *frame = NULL;
	Dwarf_Op *ops;
	size_t count;
	return tables && dwarf_cfi_addrframe(tables, address, &frame) == 0 &&
	       dwarf_frame_cfa(frame, &ops, &count) == 0 && count &&
	       !(count == 1 && ops->atom == DW_OP_bregx && ops->number == arch->stack_register &&
		 ops->number2 == arch->call_pushes_bytes);
}

/* A function and its cold parts, as far as they have been found. */
struct body {
	const struct callee *callee;
	Dwarf_CFI *tables;
	struct code_extent parts[PARTS_MAX];
	size_t part_count;
	instructions code;
};

static bool body_has(const struct body *body, uint64_t address)
{
	for (size_t i = 0; i < body->part_count; i++)
		if (extent_has(body->parts[i], address))
			return true;
	return false;
}

static bool add_part(struct body *body, uint64_t address)
{
	if (body_has(body, address))
		return true;
	const struct callee *callee = body->callee;
	struct code_extent part = function_around(callee->file, callee->debug, address);
	if (body->part_count == PARTS_MAX || !function_decode(callee->file, part, &body->code))
		return false;
	body->parts[body->part_count++] = part;
	return true;
}

static bool stays_in_body(struct body *body, const struct instruction *jump)
{
	if (jump->target && body_has(body, jump->target))
		return true;
	/* Go has no unwinding tables, and its only jumps through a table are switches. */
	if (body->callee->is_go)
		return jump->is_indexed;
	return is_within_frame(elf_arch(body->callee->file), body->tables, jump->address) &&
	       (!jump->target || add_part(body, jump->target));
}

static bool leads_to_entry(const struct callee *callee, const struct call_places *places,
			   uint64_t target)
{
	return (target >= callee->address && target <= places->entry) ||
	       addresses_have(callee->copies, target);
}

static bool read_body(struct body *body, struct call_places *places)
{
	/* Each instruction is copied, since adding a part can move the array. */
	for (size_t i = 0; i < body->code.count; i++) {
		struct instruction each = body->code.items[i];
		bool is_jump = each.kind == INSTRUCTION_JUMP,
		     is_return = each.kind == INSTRUCTION_RETURN;
		bool restarts = is_jump && leads_to_entry(body->callee, places, each.target);
		if ((is_return || restarts) && each.takes_probe &&
		    !vec_push(is_return ? &places->returns : &places->restarts, each.address))
			return false;
		places->ends_elsewhere |= (is_return && !each.takes_probe) ||
					  (is_jump && !stays_in_body(body, &each));
		places->calls_others |= each.kind == INSTRUCTION_CALL;
		places->calls_by_pointer |=
			each.kind == INSTRUCTION_CALL && !each.target && !each.reference;
	}
	places->calls_others |= places->ends_elsewhere;
	return true;
}

int call_places_find(const struct callee *callee, struct call_places *places)
{
	places->entry = first_place(callee->file, callee->address);
	if (!places->entry)
		return -EOPNOTSUPP;
	AUTO(dwarf_cfi_end) Dwarf_CFI *tables = dwarf_getcfi_elf(callee->file->elf);
	struct body body = {.callee = callee, .tables = tables};
	places->ends_elsewhere = !add_part(&body, callee->address);
	for (size_t i = 0; callee->cold_parts && i < callee->cold_parts->count; i++)
		places->ends_elsewhere |= !add_part(&body, callee->cold_parts->items[i]);
	bool has_memory = read_body(&body, places);
	vec_clear(&body.code);
	return has_memory ? 0 : -ENOMEM;
}

void call_places_clear(struct call_places *places)
{
	vec_clear(&places->returns);
	vec_clear(&places->restarts);
}

uint64_t return_site_place(const struct elf_file *file, const struct elf_file *debug,
			   uint64_t return_address)
{
	struct code_extent caller = function_around(file, debug, return_address - 1);
	AUTO_VEC instructions code = {0};
	bool follows_call = false;
	if (extent_has(caller, return_address) && function_decode(file, caller, &code))
		vec_each(each, &code)
			follows_call |= each->kind == INSTRUCTION_CALL &&
					each->address + each->bytes == return_address;
	uint64_t place = follows_call ? first_place(file, return_address) : 0;
	return extent_has(caller, place) ? place : 0;
}

bool return_sites_find(const struct elf_file *file, uint64_t function, size_t most,
		       addresses *found)
{
	AUTO_FREE uint8_t *code = malloc(SCAN_BYTES + INSTRUCTION_MAX_BYTES);
	GElf_Phdr segment;
	const struct arch *arch = elf_arch(file);
	for (int i = 0; arch && code && gelf_getphdr(file->elf, i, &segment); i++) {
		bool is_code = segment.p_type == PT_LOAD && (segment.p_flags & PF_X);
		ssize_t size = 1;
		for (uint64_t done = 0; is_code && size > 0 && done < segment.p_filesz;
		     done += SCAN_BYTES) {
			size = read_at(file->fd, code, SCAN_BYTES + INSTRUCTION_MAX_BYTES,
				       segment.p_offset + done);
			uint64_t base = segment.p_vaddr + done;
			struct instruction call;
			for (const uint8_t *at = code;
			     size > 0 && most &&
			     (at = arch->find_call(at, (size_t)(code + size - at),
						   base + (uint64_t)(at - code), function)) &&
			     at < code + SCAN_BYTES;
			     at++, most--)
				if (instruction_at(file, base + (uint64_t)(at - code), &call) &&
				    !vec_push(found, call.address + call.bytes))
					return false;
		}
	}
	return code != NULL;
}
