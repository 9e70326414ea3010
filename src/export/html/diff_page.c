#include "diff_page.h"

#include "code_site.h"
#include "diff_output.h"
#include "html_stacks.h"
#include "html_template.h"

static const unsigned char diff_html[] = {
#include "diff_html.inc"
	0};
static const unsigned char diff_js[] = {
#include "diff_js.inc"
	0};

static void take_stack(void *context, const struct measured_stack *measured)
{
	struct diff_page *page = context;
	struct stack_tree *stacks = &page->stacks;
	uint32_t stack = tree_add_stack(stacks, tree_add_label(stacks, 0, measured->process),
					measured->stack, measured->state);
	uint64_t key = 2ULL * stack + measured->is_wait;
	const char *site =
		measured->is_wait ? site_of_waiting_stack(measured->stack, measured->state).function
				  : NULL;
	struct diff_weight new = {stack, html_text(stacks, site), measured->is_wait};
	uint32_t index = idmap_intern(&page->weight_by_stack, key, &page->weights, new);
	stacks->is_out_of_memory |= index == NO_INDEX;
	if (index != NO_INDEX)
		page->weights.items[index].ns[measured->side] += measured->ns;
}

void diff_page_start(struct diff_page *page, struct comparison *comparison,
		     const char *const *paths)
{
	*page = (struct diff_page){comparison, paths, html_stacks_new()};
	page->stacks.detail = TREE_OF_FUNCTIONS;
	comparison->take_stack = take_stack;
	comparison->context = page;
}

/* Each stack has its number, the function that waited, and each side's time. */
static void write_graph(const struct diff_page *page, struct json *json, enum figure_type type)
{
	const struct comparison *comparison = page->comparison;
	json_open(json, type == FIGURE_WAIT ? "offcpu" : "cpu", "{");
	json_number(json, "good_ns", comparison->over_ns[SIDE_GOOD][type]);
	json_number(json, "bad_ns", comparison->over_ns[SIDE_BAD][type]);
	json_open(json, "weights", "[");
	vec_each(weight, &page->weights)
		if (weight->is_wait == (type == FIGURE_WAIT))
			json_numbers(json, weight->stack, weight->site, weight->ns[SIDE_GOOD],
				     weight->ns[SIDE_BAD]);
	json_close(json, "]");
	json_close(json, "}");
}

static int write_data(struct export *export, struct json *json, struct error *err)
{
	const struct diff_page *page = export->diff;
	json_open(json, NULL, "{");
	json_string(json, "good", page->paths[SIDE_GOOD]);
	json_string(json, "bad", page->paths[SIDE_BAD]);
	json_open(json, "differences", "[");
	vec_each(figure, &page->comparison->figures) {
		if (!figure->is_beyond_noise)
			continue;
		bool is_wait = figure->type == FIGURE_WAIT;
		json_open(json, NULL, "{");
		json_string(json, "text", difference_text(page->comparison, figure).text);
		json_string(json, "graph", is_wait ? "offcpu" : "cpu");
		json_string(json, "function",
			    is_wait			      ? figure->detail
			    : figure->type == FIGURE_FUNCTION ? figure->name
							      : NULL);
		json_close(json, "}");
	}
	json_close(json, "]");
	write_graph(page, json, FIGURE_FUNCTION);
	write_graph(page, json, FIGURE_WAIT);
	html_stacks_write(&page->stacks, json);
	json_close(json, "}");
	return page->stacks.is_out_of_memory ? fail_memory(err) : 0;
}

static int write_page(struct export *export, struct error *err)
{
	return html_template_write(&(struct html_template){diff_html, diff_js, write_data}, export,
				   err);
}

const struct exporter export_diff_page = {.name = "html", .write = write_page};

void diff_page_clear(struct diff_page *page)
{
	tree_clear(&page->stacks);
	vec_clear(&page->weights);
	idmap_clear(&page->weight_by_stack);
}
