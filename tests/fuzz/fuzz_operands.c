/*
 * The small languages about a program's code. The pieces are a probe's definition, an SDT marker's
 * note, a function's unwinding rules, and the registers and stack to which those are applied.
 */
#include "fuzz.h"

#include "cache_text.h"
#include "definition.h"
#include "sdt.h"
#include "units.h"
#include "unwind.h"

#include <elf.h>
#include <fcntl.h>

#define CODE_BYTES 0x100000
#define PID 100
#define FILE_ID 2
#define SECTION_NAMES "\0.note.stapsdt\0.eh_frame"

/* The start of a program whose code is the whole of it, at the address 0. */
struct head {
	Elf64_Ehdr file;
	Elf64_Phdr code, notes;
	Elf64_Shdr none, names, markers, frames;
	struct {
		Elf64_Nhdr head;
		char owner[4];
		uint8_t id[4];
	} build_id;
	char name_text[sizeof(SECTION_NAMES)];
};

static const struct head plain_head = {
	.file = {{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
		 ET_DYN,
		 EM_NONE,
		 EV_CURRENT,
		 .e_phoff = offsetof(struct head, code),
		 .e_shoff = offsetof(struct head, none),
		 .e_ehsize = sizeof(Elf64_Ehdr),
		 .e_phentsize = sizeof(Elf64_Phdr),
		 .e_phnum = 2,
		 .e_shentsize = sizeof(Elf64_Shdr),
		 .e_shnum = 4,
		 .e_shstrndx = 1},
	.code = {PT_LOAD, PF_R | PF_X, .p_filesz = CODE_BYTES},
	.notes = {PT_NOTE, PF_R, offsetof(struct head, build_id),
		  .p_filesz = sizeof(plain_head.build_id)},
	.names = {0, SHT_STRTAB, .sh_offset = offsetof(struct head, name_text),
		  .sh_size = sizeof(SECTION_NAMES)},
	.markers = {1, SHT_NOTE, .sh_addralign = 4},
	.frames = {sizeof("\0.note.stapsdt"), SHT_PROGBITS, .sh_addralign = 8},
	.build_id = {{4, 4, NT_GNU_BUILD_ID}, "GNU", {1}},
	.name_text = SECTION_NAMES,
};

static size_t growth_max_bytes = SIZE_MAX;

void *sanitized_realloc(void *old, size_t bytes) __asm__("__interceptor_realloc");

/*
 * libdw makes room for any register's number. In the worker that unwinds, the kernel refuses it at
 * some point; here that would kill ASan, whose own memory counts too.
 */
void *realloc(void *ptr, size_t size)
{
	return size > growth_max_bytes ? NULL : sanitized_realloc(ptr, size);
}

static void add_marker(struct bytes *program, struct cursor note)
{
	bytes_append(program, &(Elf64_Nhdr){sizeof("stapsdt"), (uint32_t)note.size, 3},
		     sizeof(Elf64_Nhdr));
	bytes_append(program, "stapsdt", sizeof("stapsdt"));
	bytes_append(program, note.data, note.size);
	bytes_extend(program, -program->size % 8);
}

/* One CIE, with x86-64's usual start, and one FDE that covers all the code. */
static void add_frames(struct bytes *program, struct cursor rules)
{
	static const uint8_t common[] = {20,
					 0,
					 0,
					 0,
					 0,
					 0,
					 0,
					 0,
					 1,
					 0,
					 1,
					 0x78,
					 UNWIND_IP,
					 0x0c,
					 UNWIND_SP,
					 8,
					 0x80 | UNWIND_IP,
					 1,
					 0,
					 0,
					 0,
					 0,
					 0,
					 0};
	struct {
		uint32_t length, back;
		uint64_t start, bytes;
	} entry = {(uint32_t)(sizeof(entry) - sizeof(entry.length) + rules.size),
		   sizeof(common) + sizeof(entry.length), 0, CODE_BYTES};
	bytes_append(program, common, sizeof(common));
	bytes_append(program, &entry, sizeof(entry));
	bytes_append(program, rules.data, rules.size);
	bytes_extend(program, sizeof(entry.length));
}

static void write_program(struct cursor note, struct cursor rules, uint16_t machine)
{
	AUTO_VALUE(bytes_clear) struct bytes program = {0};
	struct head head = plain_head;
	head.file.e_machine = machine;
	bytes_extend(&program, sizeof(head));
	head.markers.sh_offset = program.size;
	add_marker(&program, note);
	head.markers.sh_size = program.size - head.markers.sh_offset;
	head.frames.sh_offset = program.size;
	add_frames(&program, rules);
	head.frames.sh_size = program.size - head.frames.sh_offset;
	CLAIM(!program.failed);
	memcpy(program.data, &head, sizeof(head));
	scratch_write("program", program.data, program.size);
}

/* Whatever a note says, its line must be one that is safe for ftrace and for a shell. */
static void check_marker(const struct marker *marker)
{
	AUTO_VALUE(bytes_clear) struct bytes text = {0};
	const char *fetches = (const char *)marker->fetches.present.data;
	bytes_printf(&text, "p:%s/%s /program:0x1%s\n", marker->group.text, marker->event.text,
		     fetches ?: "");
	struct cache_line line;
	CLAIM(cache_line_next(&(struct words){(const char *)text.data, text.size}, &line) == 1);
}

static void find_markers(void)
{
	struct code_symbol symbols[] = {{"global", 0x4000}, {"twin", 0x4008}, {"twin", 0x4010}};
	AUTO_VALUE(binary_close) struct binary binary = {0};
	AUTO_VALUE(markers_clear) markers found = {0};
	CLAIM(binary_open("./program", &binary, NULL) == 0);
	CLAIM(markers_find(&binary, &(struct functions){{symbols, ARRAY_SIZE(symbols)}}, &found));
	vec_each(marker, &found)
		check_marker(marker);
}

static void append_record(void *records, const struct state_record *record)
{
	state_record_append(records, record);
}

static void unwind_stack(struct cursor piece)
{
	AUTO_VALUE(bytes_clear) struct bytes records = {0};
	state_record_append(&records,
			    &(struct state_record){STATE_FILE, .file = {FILE_ID, 0, 0, 4, {1}},
						   .text = {"program"}});
	state_record_append(
		&records,
		&(struct state_record){STATE_MAPPING, .mapping = {0, CODE_BYTES, 0, FILE_ID, PID}});
	AUTO(state_free) struct state *state = NULL;
	CLAIM(state_load(&records, UINT64_MAX, &state, NULL) == 0);
	AUTO_CLOSE int fd = open("program", O_RDONLY | O_CLOEXEC);
	struct symbol_sources sources = {.held = &(struct held_file){FILE_ID, fd}, .held_count = 1};
	AUTO_VALUE(unwinding_clear) struct unwinding unwinding = {state, &sources};
	struct stack_copy copy = {PID};
	cursor_copy(&piece, copy.registers, sizeof(copy.registers));
	copy.address = copy.registers[UNWIND_SP];
	bytes_append(&copy.bytes, piece.data + piece.offset, cursor_left(&piece));
	AUTO_VALUE(bytes_clear) struct bytes marks = {0};
	struct unwound result = {.emit = append_record, .context = &marks};
	growth_max_bytes = 64 * KIB;
	unwind(&unwinding, &copy, &result);
	CLAIM(result.address_count <= STACK_MAX_FRAMES);
	growth_max_bytes = SIZE_MAX;
	idmap_clear(&result.emitted);
	bytes_clear(&copy.bytes);
}

static void run(struct cursor input)
{
	AUTO_FREE char *text = piece_text(&input);
	struct probe_definition definition;
	struct error err;
	if (probe_definition_parse(text, &definition, &err) == 0)
		CLAIM(*definition.pattern && (definition.has_entry || definition.has_return));
	struct cursor note, rules, stack;
	if (!piece_next(&input, &note))
		return;
	piece_next(&input, &rules);
	write_program(note, rules, EM_AARCH64);
	find_markers();
	write_program(note, rules, EM_X86_64);
	find_markers();
	if (piece_next(&input, &stack))
		unwind_stack(stack);
}

const struct target fuzz_operands = {"operands", run};
