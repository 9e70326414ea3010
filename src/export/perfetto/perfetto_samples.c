#include "perfetto_samples.h"

#include "perfetto_fields.h"
#include "protobuf.h"

/* The importer drops a stack that has a frame without a mapping. Real ones come after this. */
#define UNKNOWN_MAPPING 1

/* Returns its id. It must not be called within another interned thing. */
static uint64_t intern_text(struct perfetto_samples *samples, unsigned field, uint32_t name,
			    struct bytes *to)
{
	const char *text = tree_name(&samples->tree, name);
	if (!idmap_mark(&samples->texts_sent, (uint64_t)field << 32 | name))
		return name + 1ULL;
	size_t interned = pb_open(to, field);
	pb_number(to, INTERNED_ID, name + 1ULL);
	uint8_t id[BUILD_ID_MAX_BYTES];
	size_t size = field == INTERNED_BUILD_ID ? LESSER(strlen(text) / 2, sizeof(id)) : 0;
	for (size_t i = 0; i < size; i++)
		id[i] = (uint8_t)strtoul((char[]){text[2 * i], text[2 * i + 1], 0}, NULL, 16);
	/* The importer puts a slash before each part of a path. */
	if (field == INTERNED_BUILD_ID)
		pb_bytes(to, INTERNED_TEXT, id, size);
	else
		pb_text(to, INTERNED_TEXT, text + (field == INTERNED_PATH && *text == '/'));
	pb_close(to, interned);
	return name + 1ULL;
}

static void intern_mapping(struct perfetto_samples *samples, uint64_t id,
			   const struct tree_mapping *own, struct bytes *to)
{
	uint64_t path = intern_text(samples, INTERNED_PATH, own->path, to),
		 build_id = intern_text(samples, INTERNED_BUILD_ID, own->build_id, to);
	size_t mapping = pb_open(to, INTERNED_MAPPING);
	pb_number(to, INTERNED_ID, id);
	pb_number(to, MAPPING_BUILD_ID, build_id);
	pb_number(to, MAPPING_OFFSET, own->offset);
	pb_number(to, MAPPING_START, own->start);
	pb_number(to, MAPPING_END, own->end);
	pb_number(to, MAPPING_PATH, path);
	pb_close(to, mapping);
}

static void intern_frame(struct perfetto_samples *samples, size_t index, struct bytes *to)
{
	const struct tree_frame *own = &samples->tree.frames.items[index];
	const struct tree_mapping *mapping = vec_at(&samples->tree.mappings, own->mapping);
	uint64_t function = intern_text(samples, INTERNED_FUNCTION, own->name, to);
	uint64_t source =
		own->file == NO_INDEX ? 0 : intern_text(samples, INTERNED_SOURCE, own->file, to);
	size_t frame = pb_open(to, INTERNED_FRAME);
	pb_number(to, INTERNED_ID, index + 1);
	pb_number(to, FRAME_FUNCTION, function);
	pb_number(to, FRAME_MAPPING, UNKNOWN_MAPPING + (mapping ? own->mapping + 1ULL : 0));
	pb_number(to, FRAME_OFFSET,
		  own->address -
			  (mapping && !own->is_kernel ? mapping->start - mapping->offset : 0));
	if (source)
		pb_number(to, FRAME_SOURCE, source);
	if (own->line)
		pb_number(to, FRAME_LINE, own->line);
	if (own->language != NO_INDEX)
		pb_text(to, FRAME_KIND, tree_name(&samples->tree, own->language));
	pb_close(to, frame);
}

static void intern_stack(struct perfetto_samples *samples, uint32_t node, struct bytes *to)
{
	const struct stack_tree *tree = &samples->tree;
	size_t all = pb_open(to, PACKET_INTERNED);
	if (!samples->frames_sent)
		intern_mapping(samples, UNKNOWN_MAPPING, &(struct tree_mapping){NO_INDEX, NO_INDEX},
			       to);
	for (; samples->mappings_sent < tree->mappings.count; samples->mappings_sent++)
		intern_mapping(samples, UNKNOWN_MAPPING + 1 + samples->mappings_sent,
			       &tree->mappings.items[samples->mappings_sent], to);
	for (; samples->frames_sent < tree->frames.count; samples->frames_sent++)
		intern_frame(samples, samples->frames_sent, to);
	uint32_t frames[TREE_DEPTH_MAX];
	size_t stack = pb_open(to, INTERNED_STACK);
	pb_number(to, INTERNED_ID, node);
	for (size_t i = tree_path(tree, node, frames); i--;)
		pb_number(to, STACK_FRAME, frames[i] + 1ULL);
	pb_close(to, stack);
	pb_close(to, all);
}

void perfetto_sample(struct perfetto_samples *samples, const struct event *event, struct bytes *to)
{
	samples->tree.detail = TREE_OF_ADDRESSES;
	uint32_t node = tree_add_stack(&samples->tree, 0, &event->stack, event->state);
	to->failed |= samples->tree.is_out_of_memory;
	if (node && idmap_mark(&samples->stacks_sent, node))
		intern_stack(samples, node, to);
	pb_number(to, PACKET_FLAGS, FLAG_NEEDS_STATE);
	size_t sample = pb_open(to, PACKET_SAMPLE);
	pb_number(to, SAMPLE_CPU, event->cpu);
	pb_number(to, SAMPLE_PID, event->stack.pid);
	pb_number(to, SAMPLE_TID, event->tid);
	if (node)
		pb_number(to, SAMPLE_STACK, node);
	pb_number(to, SAMPLE_MODE, event->stack.kernel_frames ? MODE_KERNEL : MODE_USER);
	pb_close(to, sample);
}

void perfetto_samples_clear(struct perfetto_samples *samples)
{
	tree_clear(&samples->tree);
	idmap_clear(&samples->texts_sent);
	idmap_clear(&samples->stacks_sent);
}
