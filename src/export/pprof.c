/* pprof's profile.proto, compressed with gzip. */
#include "item.h"
#include "protobuf.h"
#include "weights.h"

#include <inttypes.h>
#include <zlib.h>

#define GZIP_WINDOW_BITS (15 + 16)

enum {
	PROFILE_SAMPLE_TYPE = 1,
	PROFILE_SAMPLE,
	PROFILE_MAPPING,
	PROFILE_LOCATION,
	PROFILE_FUNCTION,
	PROFILE_STRING,
	PROFILE_TIME = 9,
	PROFILE_DURATION,
	PROFILE_COMMENT = 13
};
enum { TYPE_NAME = 1, TYPE_UNIT };
enum { SAMPLE_LOCATIONS = 1, SAMPLE_VALUES, SAMPLE_LABEL };
enum { LABEL_KEY = 1, LABEL_TEXT };
enum {
	MAPPING_ID = 1,
	MAPPING_START,
	MAPPING_END,
	MAPPING_OFFSET,
	MAPPING_PATH,
	MAPPING_BUILD_ID,
	MAPPING_HAS_FUNCTIONS
};
enum { LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_ADDRESS, LOCATION_LINE };
enum { LINE_FUNCTION = 1, LINE_NUMBER };
enum { FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_FILE = 4 };

struct pprof {
	struct output *out;
	struct weights weights;
	struct bytes pending;
	z_stream packer;
	uint64_t strings;
};

static void pprof_clear(struct pprof *pprof)
{
	weights_clear(&pprof->weights);
	bytes_clear(&pprof->pending);
	deflateEnd(&pprof->packer);
}

static void pack(struct pprof *pprof, bool is_last)
{
	char packed[16384];
	if (!is_last && pprof->pending.size < sizeof(packed))
		return;
	pprof->packer.next_in = pprof->pending.data;
	pprof->packer.avail_in = (uInt)pprof->pending.size;
	do {
		pprof->packer.next_out = (Bytef *)packed;
		pprof->packer.avail_out = sizeof(packed);
		deflate(&pprof->packer, is_last ? Z_FINISH : Z_NO_FLUSH);
		output_long(pprof->out, packed, sizeof(packed) - pprof->packer.avail_out);
	} while (!pprof->packer.avail_out);
	pprof->pending.size = 0;
}

/* Returns the string's index. The empty string must come first, and then the tree's names. */
static uint64_t add_string(struct pprof *pprof, const char *text)
{
	pb_text(&pprof->pending, PROFILE_STRING, text);
	pack(pprof, false);
	return pprof->strings++;
}

static void add_type(struct pprof *pprof, const char *name, const char *unit)
{
	uint64_t name_index = add_string(pprof, name), unit_index = add_string(pprof, unit);
	size_t type = pb_open(&pprof->pending, PROFILE_SAMPLE_TYPE);
	pb_number(&pprof->pending, TYPE_NAME, name_index);
	pb_number(&pprof->pending, TYPE_UNIT, unit_index);
	pb_close(&pprof->pending, type);
}

/* Functions of one name in different files are different functions. */
static uint64_t function_id(const struct tree_frame *frame)
{
	return (uint64_t)(frame->file + 1) << 32 | (frame->name + 1);
}

/* Each frame becomes a location, which also has a line for each frame that it was inlined into. */
static void add_code(struct pprof *pprof)
{
	const struct stack_tree *tree = &pprof->weights.tree;
	struct bytes *to = &pprof->pending;
	for (size_t i = 0; i < tree->mappings.count; i++) {
		const struct tree_mapping *own = &tree->mappings.items[i];
		size_t mapping = pb_open(to, PROFILE_MAPPING);
		pb_number(to, MAPPING_ID, i + 1);
		pb_number(to, MAPPING_START, own->start);
		pb_number(to, MAPPING_END, own->end);
		pb_number(to, MAPPING_OFFSET, own->offset);
		pb_number(to, MAPPING_PATH, own->path + 1ULL);
		pb_number(to, MAPPING_BUILD_ID, own->build_id + 1ULL);
		pb_number(to, MAPPING_HAS_FUNCTIONS, true);
		pb_close(to, mapping);
		pack(pprof, false);
	}
	AUTO_VALUE(idmap_clear) struct idmap functions = {0};
	for (size_t i = 0; i < tree->frames.count; i++) {
		const struct tree_frame *frame = &tree->frames.items[i];
		size_t location = pb_open(to, PROFILE_LOCATION);
		pb_number(to, LOCATION_ID, i + 1);
		pb_number(to, LOCATION_MAPPING, (uint32_t)(frame->mapping + 1));
		pb_number(to, LOCATION_ADDRESS, frame->address);
		for (const struct tree_frame *at = frame; at;
		     at = vec_at(&tree->frames, at->caller)) {
			size_t line = pb_open(to, LOCATION_LINE);
			pb_number(to, LINE_FUNCTION, function_id(at));
			if (at->line)
				pb_number(to, LINE_NUMBER, at->line);
			pb_close(to, line);
		}
		pb_close(to, location);
		if (idmap_mark(&functions, function_id(frame))) {
			size_t function = pb_open(to, PROFILE_FUNCTION);
			pb_number(to, FUNCTION_ID, function_id(frame));
			pb_number(to, FUNCTION_NAME, frame->name + 1ULL);
			if (frame->file != NO_INDEX)
				pb_number(to, FUNCTION_FILE, frame->file + 1ULL);
			pb_close(to, function);
		}
		pack(pprof, false);
	}
}

static void add_samples(struct pprof *pprof)
{
	const struct weights *weights = &pprof->weights;
	struct bytes *to = &pprof->pending;
	uint64_t thread_key = add_string(pprof, "thread");
	for (uint32_t node = 1; node < weights->by_node.count; node++) {
		if (!weights->by_node.items[node].count)
			continue;
		uint32_t frames[TREE_DEPTH_MAX];
		size_t depth = tree_path(&weights->tree, node, frames),
		       sample = pb_open(to, PROFILE_SAMPLE);
		size_t list = pb_open(to, SAMPLE_LOCATIONS);
		for (size_t i = 0; i < depth; i++)
			if (!i || weights->tree.frames.items[frames[i - 1]].caller == NO_INDEX)
				pb_varint(to, frames[i] + 1ULL);
		pb_close(to, list);
		pb_number(to, SAMPLE_VALUES, weights->by_node.items[node].count);
		pb_number(to, SAMPLE_VALUES, weights->by_node.items[node].amount);
		size_t label = pb_open(to, SAMPLE_LABEL);
		pb_number(to, LABEL_KEY, thread_key);
		pb_number(to, LABEL_TEXT,
			  depth ? weights->tree.frames.items[frames[depth - 1]].name + 1ULL : 0);
		pb_close(to, label);
		pb_close(to, sample);
		pack(pprof, false);
	}
}

static void add_comment(void *context, const struct item *item)
{
	struct pprof *pprof = context;
	AUTO_VALUE(bytes_clear) struct bytes text = {0};
	bytes_printf(&text, "%s", item->name);
	for (const struct value *value = item->values; value < item->values + item->count;
	     value++) {
		if (value->text)
			bytes_printf(&text, " %s=%s", value->name, value->text);
		else
			bytes_printf(&text, " %s=%" PRIu64, value->name, value->bits);
	}
	/* pprof prints them as they are. */
	for (size_t i = 0; i < text.size; i++)
		text.data[i] = text.data[i] < ' ' ? ' ' : text.data[i];
	pprof->pending.failed |= text.failed;
	if (!text.failed)
		pb_number(&pprof->pending, PROFILE_COMMENT, add_string(pprof, (char *)text.data));
}

static int write_pprof(struct export *export, struct error *err)
{
	AUTO_VALUE(pprof_clear)
	struct pprof pprof = {.out = export->out, .weights.tree.detail = TREE_OF_ADDRESSES};
	if (deflateInit2(&pprof.packer, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS,
			 MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
		return fail_memory(err);
	int r = weights_gather(export, export->is_off_cpu, &pprof.weights, err);
	if (r < 0)
		return r;
	add_string(&pprof, "");
	vec_each(name, &pprof.weights.tree.names.names)
		add_string(&pprof, *name);
	bool is_cycles = pprof.weights.is_cycles;
	add_type(&pprof, export->is_off_cpu ? "waits" : "samples", "count");
	add_type(&pprof,
		 export->is_off_cpu ? "offcpu"
		 : is_cycles	    ? "cycles"
				    : "cpu",
		 is_cycles ? "count" : "nanoseconds");
	add_code(&pprof);
	add_samples(&pprof);
	pb_number(&pprof.pending, PROFILE_TIME,
		  state_wall_ns(reader_state(export->reader), export_start_ns(export)));
	pb_number(&pprof.pending, PROFILE_DURATION,
		  export_end_ns(export) - export_start_ns(export));
	if (!items_describe(export, add_comment, &pprof) || pprof.pending.failed)
		return fail_memory(err);
	pack(&pprof, true);
	return 0;
}

const struct exporter export_pprof = {.name = "pprof",
				      .endings = ".pprof .pb.gz .pprof.gz ",
				      .is_profile = true,
				      .write = write_pprof};
