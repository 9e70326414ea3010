/*
 * What probes in programs read. The pieces are a function's name, a probe's arguments, a filter,
 * and of a program: its code, its index of unwinding tables, and its table of Go functions.
 */
#include "fuzz.h"

#include "demangle.h"
#include "event_filter.h"
#include "fetch_plan.h"
#include "function_search.h"
#include "source_lines.h"

#include <elf.h>

/* Each part lies at its own address in the file. */
#define CODE_ADDRESS 0x1000
#define INDEX_ADDRESS 0x2000
#define GO_ADDRESS 0x3000
#define MODULE_OFFSET 0x140 /* in the table of Go functions */
#define PART_BYTES 0x1000
#define SECTION_NAMES "\0.gopclntab\0.go.module"

struct elf_image {
	Elf64_Ehdr file;
	Elf64_Phdr code, index;
	Elf64_Shdr none, names, go, module;
	char name_text[sizeof(SECTION_NAMES)];
	_Alignas(PART_BYTES) uint8_t parts[3][PART_BYTES];
};

static void write_program(struct cursor *input, uint16_t machine)
{
	struct elf_image program = {
		.file = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
				     EV_CURRENT},
			 .e_type = ET_DYN,
			 .e_machine = machine,
			 .e_version = EV_CURRENT,
			 .e_phoff = offsetof(struct elf_image, code),
			 .e_shoff = offsetof(struct elf_image, none),
			 .e_ehsize = sizeof(Elf64_Ehdr),
			 .e_phentsize = sizeof(Elf64_Phdr),
			 .e_phnum = 2,
			 .e_shentsize = sizeof(Elf64_Shdr),
			 .e_shnum = 4,
			 .e_shstrndx = 1},
		.code = {.p_type = PT_LOAD, .p_flags = PF_R | PF_X, .p_filesz = sizeof(program)},
		.index = {.p_type = PT_GNU_EH_FRAME, .p_vaddr = INDEX_ADDRESS},
		.names = {.sh_type = SHT_STRTAB,
			  .sh_offset = offsetof(struct elf_image, name_text),
			  .sh_size = sizeof(SECTION_NAMES)},
		.go = {.sh_name = 1,
		       .sh_type = SHT_PROGBITS,
		       .sh_flags = SHF_ALLOC,
		       .sh_addr = GO_ADDRESS,
		       .sh_offset = GO_ADDRESS,
		       .sh_size = PART_BYTES},
		.module = {.sh_name = sizeof("\0.gopclntab"),
			   .sh_type = SHT_PROGBITS,
			   .sh_offset = GO_ADDRESS + MODULE_OFFSET,
			   .sh_size = PART_BYTES - MODULE_OFFSET},
		.name_text = SECTION_NAMES,
	};
	for (size_t i = 0; i < ARRAY_SIZE(program.parts); i++)
		piece_copy(input, program.parts[i], PART_BYTES);
	scratch_write("program", &program, sizeof(program));
}

/* No probe may land on an instruction that a kernel would get wrong. */
static void check_place(const struct elf_file *file, uint64_t address, enum instruction_kind kind)
{
	struct instruction there;
	CLAIM(instruction_at(file, address, &there) && there.takes_probe);
	CLAIM(kind == INSTRUCTION_PLAIN || there.kind == kind);
}

static void find_places(const char *name)
{
	AUTO_VALUE(found_functions_clear) struct found_functions found = {0};
	struct error err;
	functions_search("./program", name, &(struct probe_options){.cache_dir = "store"}, &found,
			 &err);
	const struct elf_file *file = &found.binary.file;
	struct callee callee = {.file = file,
				.debug = &found.debug,
				.address =
					found.starts.count ? found.starts.items[0] : CODE_ADDRESS,
				.is_go = found.starts.count};
	AUTO_VALUE(call_places_clear) struct call_places places = {0};
	if (!file->elf || call_places_find(&callee, &places) < 0)
		return;
	check_place(file, places.entry, INSTRUCTION_PLAIN);
	vec_each(address, &places.returns)
		check_place(file, *address, INSTRUCTION_RETURN);
	vec_each(address, &places.restarts)
		check_place(file, *address, INSTRUCTION_JUMP);
	addresses sites = {0};
	CLAIM(return_sites_find(file, callee.address, 4, &sites));
	vec_each(address, &sites) {
		uint64_t place = return_site_place(file, &found.debug, *address);
		CLAIM(!place || place - *address <= PROBE_DISTANCE_MAX);
	}
	vec_clear(&sites);
}

static void check_lines(void *context, size_t index, struct location *chain, size_t depth)
{
	(void)context, (void)index;
	CLAIM(depth && depth <= INLINED_DEPTH_MAX);
	for (size_t i = 0; i < depth; i++)
		CLAIM(strlen(chain[i].function) && (!chain[i].file || strlen(chain[i].file)));
}

static void find_lines(void)
{
	AUTO_VALUE(elf_file_close) struct elf_file file = {0};
	const uint64_t wanted[] = {CODE_ADDRESS, CODE_ADDRESS + 5, CODE_ADDRESS + 20};
	CLAIM(elf_file_open("./program", &file) == 0);
	go_lines_find(&(struct line_query){.file = &file,
					   .addresses = wanted,
					   .count = ARRAY_SIZE(wanted),
					   .found = check_lines});
}

static void plan_fetches(const char *arguments)
{
	struct fetch_plan plan;
	for (struct fetched each; fetched_next(&arguments, &each);) {
		if (!fetch_plan_make(&each, CODE_ADDRESS, &plan))
			continue;
		CLAIM(plan.fetch.depth <= FETCH_DEPTH_MAX && plan.fetch.bytes <= sizeof(uint64_t));
		CLAIM(fetch_plan_value(&plan, UINT64_MAX));
	}
}

static void apply_filter(const char *text)
{
	static const struct trace_field fields[] = {
		{.facts = {.offset = 4, .bytes = 2, .type = TRACE_INT, .item_bytes = 2},
		 .name = "number"},
		{.facts = {.bytes = 4,
			   .type = TRACE_STRING,
			   .place = PLACE_POINTED,
			   .item_bytes = 1},
		 .name = "text"},
	};
	static const uint8_t body[] = {6, 0, 3, 0, 0xfe, 0xff, 'a', 'b', 0};
	const struct trace_definition definition = {
		.name = "probe:f", .fields = fields, .field_count = ARRAY_SIZE(fields)};
	const struct filtered_event event = {.body = {body, sizeof(body)}, .comm = "app"};
	AUTO_VALUE(event_filter_clear) struct event_filter filter = {0};
	AUTO_VALUE(event_filter_clear) struct event_filter opposite = {0};
	AUTO_VALUE(bytes_clear) struct bytes negated = {0};
	bytes_printf(&negated, "!(%s)", text);
	if (event_filter_parse(text, &definition, &filter, NULL) == 0 &&
	    event_filter_parse((const char *)negated.data, &definition, &opposite, NULL) == 0)
		CLAIM(event_filter_passes(&filter, &event) !=
		      event_filter_passes(&opposite, &event));
}

static void run(struct cursor input)
{
	AUTO_FREE char *name = piece_text(&input);
	AUTO_FREE char *arguments = piece_text(&input);
	AUTO_FREE char *filter = piece_text(&input);
	free(demangle(name));
	free(source_name(name));
	plan_fetches(arguments);
	apply_filter(filter);
	for (size_t i = 0; arch_at(i); i++) {
		struct cursor parts = input;
		write_program(&parts, arch_at(i)->elf_machine);
		find_places(name);
	}
	find_lines();
}

const struct target fuzz_functions = {.name = "functions", .run = run};
