/* A line for each stack, "thread;outer;inner WEIGHT", as flame graph tools take them. */
#include "weights.h"

#include <stdio.h>

static void output_frame(struct output *out, const char *name)
{
	char plain[STATE_TEXT_MAX_BYTES + 1];
	snprintf(plain, sizeof(plain), "%s", *name ? name : UNKNOWN_NAME);
	for (char *at = plain; (at = strchr(at, ';'));)
		*at = ':';
	output_text(out, plain);
}

static int write_folded(struct export *export, struct error *err)
{
	AUTO_VALUE(weights_clear) struct weights weights = {0};
	int r = weights_gather(export, export->is_off_cpu, &weights, err);
	for (uint32_t node = 1; r == 0 && node < weights.by_node.count; node++) {
		struct weight weight = weights.by_node.items[node];
		if (!weight.count)
			continue;
		uint32_t frames[TREE_DEPTH_MAX];
		for (size_t i = tree_path(&weights.tree, node, frames); i--;) {
			output_frame(export->out,
				     tree_name(&weights.tree,
					       weights.tree.frames.items[frames[i]].name));
			output_raw(export->out, i ? ";" : " ");
		}
		output_number(export->out, export->is_off_cpu ? weight.amount : weight.count);
		output_raw(export->out, "\n");
	}
	return r;
}

const struct exporter export_folded = {.name = "folded",
				       .endings = ".folded .collapsed ",
				       .is_profile = true,
				       .is_text = true,
				       .write = write_folded};
