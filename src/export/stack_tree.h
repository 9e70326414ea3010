/* Stacks, each kept once, as paths in a tree. It copies what it needs, so it outlives any state. */
#pragma once

#include "name_table.h"
#include "stack.h"

/* Past this, a new stack ends where it leaves the known ones. */
#define TREE_NODES_MAX 500000

struct tree_mapping {
	uint32_t path, build_id; /* among the names; the second is hexadecimal, or empty */
	uint64_t start, end, offset;
};

struct tree_frame {
	uint32_t name;		 /* its function's, or else like "[libc.so.6]" */
	uint32_t mapping;	 /* NO_INDEX if it is not known */
	uint64_t address;	 /* 0 if it has none */
	uint32_t file, language; /* among the names, or NO_INDEX */
	uint32_t line;
	uint32_t caller; /* the frame into which it was inlined, or NO_INDEX */
	bool is_kernel;
};

/* Its number is its index plus one, and 0 is the root. A parent comes before its children. */
struct tree_node {
	uint32_t parent, frame;
};

/* What tells one frame from another. */
enum tree_detail { TREE_OF_FUNCTIONS, TREE_OF_LINES, TREE_OF_ADDRESSES };

/* All zeros is an empty one. The caller may set the first two members. */
struct stack_tree {
	enum tree_detail detail;
	uint32_t nodes_max; /* if it is to be less than TREE_NODES_MAX */
	struct name_table names;
	VEC(struct tree_mapping) mappings;
	VEC(struct tree_frame) frames;
	VEC(struct tree_node) nodes;
	struct idmap mapping_by_key, frame_by_key, node_by_key;
	bool is_full, is_out_of_memory;
};

/* These return the node that is reached from `node`, outermost frame first. */
uint32_t tree_add_stack(struct stack_tree *tree, uint32_t node, const struct stack *stack,
			const struct state *state);
uint32_t tree_add_frames(struct stack_tree *tree, uint32_t node, struct frame_list list);
uint32_t tree_add_label(struct stack_tree *tree, uint32_t node, const char *text);
void tree_clear(struct stack_tree *tree);

static inline const struct tree_node *tree_node(const struct stack_tree *tree, uint32_t node)
{
	return &tree->nodes.items[node - 1];
}

static inline const char *tree_name(const struct stack_tree *tree, uint32_t name)
{
	return name < tree->names.names.count ? tree->names.names.items[name] : "";
}

/* A deeper stack loses its outermost frames. A path may also have a label and a thread's name. */
#define TREE_FRAMES_MAX 1024
#define TREE_DEPTH_MAX (TREE_FRAMES_MAX + 2)
/* The frames on the way to a node, innermost first. Returns their count. */
size_t tree_path(const struct stack_tree *tree, uint32_t node, uint32_t frames[TREE_DEPTH_MAX]);
