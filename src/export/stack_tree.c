#include "stack_tree.h"

#include "elf_file.h"

#include <stdio.h>

static uint32_t add_name(struct stack_tree *tree, const char *text)
{
	uint32_t name = name_table_add(&tree->names, text);
	tree->is_out_of_memory |= name == NO_INDEX;
	return name;
}

static uint32_t add_mapping(struct stack_tree *tree, const struct frame *frame)
{
	const struct place *place = &frame->place;
	if (!place->file)
		return NO_INDEX;
	struct tree_mapping mapping = {
		.start = place->mapping_start,
		.end = place->mapping_end,
		.offset = frame->kernel ? 0
					: place->offset - (frame->address - place->mapping_start)};
	uint64_t key = hash_words(
		(uint64_t[]){place->file->identity.id, mapping.start, mapping.end, mapping.offset},
		4);
	uint32_t index = idmap_get(&tree->mapping_by_key, key);
	if (index != NO_INDEX)
		return index;
	mapping.path = add_name(tree, place->file->path);
	mapping.build_id = add_name(tree, build_id_text(&place->file->identity).text);
	tree->is_out_of_memory |= !idmap_push(&tree->mapping_by_key, key, &tree->mappings, mapping);
	return tree->is_out_of_memory ? NO_INDEX : (uint32_t)tree->mappings.count - 1;
}

static uint32_t add_node(struct stack_tree *tree, uint32_t parent, struct tree_frame frame)
{
	uint64_t frame_key = hash_words((uint64_t[]){(uint64_t)frame.name << 32 | frame.mapping,
						     frame.address, frame.is_kernel},
					3);
	if (frame.line || (frame.file & frame.caller & frame.language) != NO_INDEX)
		frame_key =
			hash_words((uint64_t[]){frame_key, (uint64_t)frame.file << 32 | frame.line,
						(uint64_t)frame.caller << 32 | frame.language},
				   3);
	uint32_t index = idmap_get(&tree->frame_by_key, frame_key);
	uint32_t node = index == NO_INDEX
				? NO_INDEX
				: idmap_get(&tree->node_by_key, (uint64_t)parent << 32 | index);
	if (node != NO_INDEX)
		return node;
	tree->is_full |= tree->nodes.count == (tree->nodes_max ?: TREE_NODES_MAX);
	if (tree->is_full || tree->is_out_of_memory)
		return NO_INDEX;
	index = idmap_intern(&tree->frame_by_key, frame_key, &tree->frames, frame);
	tree->is_out_of_memory |= index == NO_INDEX;
	node = (uint32_t)tree->nodes.count + 1;
	tree->is_out_of_memory =
		tree->is_out_of_memory ||
		!vec_push(&tree->nodes, (struct tree_node){.parent = parent, .frame = index}) ||
		!idmap_put(&tree->node_by_key, (uint64_t)parent << 32 | index, node);
	return tree->is_out_of_memory ? NO_INDEX : node;
}

static struct tree_frame named(struct stack_tree *tree, const char *name)
{
	return (struct tree_frame){.name = add_name(tree, name),
				   .mapping = NO_INDEX,
				   .file = NO_INDEX,
				   .language = NO_INDEX,
				   .caller = NO_INDEX};
}

/* `outer` is the node of the frame that follows it in the stack, or 0. */
static struct tree_frame describe(struct stack_tree *tree, const struct frame *frame,
				  uint32_t outer)
{
	char label[300];
	const char *path = frame->place.file ? frame->place.file->path : "unknown";
	if (!frame->function)
		snprintf(label, sizeof(label), *path == '[' ? "%s" : "[%s]", basename(path));
	struct tree_frame own = named(tree, frame->function ? frame->function : label);
	own.is_kernel = frame->kernel;
	if (tree->detail == TREE_OF_FUNCTIONS)
		return own;
	if (tree->detail == TREE_OF_ADDRESSES) {
		own.mapping = add_mapping(tree, frame);
		own.address = frame->address;
	}
	const struct location *location = frame->location;
	if (location) {
		own.file = location->file ? add_name(tree, location->file) : NO_INDEX;
		own.language = *location->language ? add_name(tree, location->language) : NO_INDEX;
		own.line = location->line;
		own.caller = location->caller && outer ? tree_node(tree, outer)->frame : NO_INDEX;
	}
	return own;
}

uint32_t tree_add_frames(struct stack_tree *tree, uint32_t node, struct frame_list list)
{
	for (uint32_t child = 0; list.count--; node = child) {
		child = add_node(tree, node, describe(tree, &list.frames[list.count], child));
		if (child == NO_INDEX)
			break;
	}
	return node;
}

uint32_t tree_add_stack(struct stack_tree *tree, uint32_t node, const struct stack *stack,
			const struct state *state)
{
	struct frame frames[TREE_FRAMES_MAX];
	size_t count = 0;
	struct frame_walk walk = frame_walk_from(stack, state, stack_start(stack, state));
	while (count < TREE_FRAMES_MAX && frame_next(&walk))
		frames[count++] = walk.frame;
	return tree_add_frames(tree, node, (struct frame_list){frames, count});
}

uint32_t tree_add_label(struct stack_tree *tree, uint32_t node, const char *text)
{
	uint32_t child = add_node(tree, node, named(tree, text));
	return child == NO_INDEX ? node : child;
}

size_t tree_path(const struct stack_tree *tree, uint32_t node, uint32_t frames[TREE_DEPTH_MAX])
{
	size_t depth = 0;
	for (; node && depth < TREE_DEPTH_MAX; node = tree_node(tree, node)->parent)
		frames[depth++] = tree_node(tree, node)->frame;
	return depth;
}

void tree_clear(struct stack_tree *tree)
{
	name_table_clear(&tree->names);
	vec_clear(&tree->mappings);
	vec_clear(&tree->frames);
	vec_clear(&tree->nodes);
	idmap_clear(&tree->mapping_by_key);
	idmap_clear(&tree->frame_by_key);
	idmap_clear(&tree->node_by_key);
}
