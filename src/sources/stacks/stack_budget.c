#include "stack_budget.h"

#include "units.h"

/* Either class of sleepers may fill this part of the ring. */
#define SLEEPERS_DIVISOR 3
#define EARLY_SLEEP_NS (50 * NS_PER_MS)
/* A long stall may pass from one culprit to the next, so its room grows each time its age doubles.
 */
#define GROWTH_STEPS 5
#define GROWTH_DIVISOR 24
/* A stall that begins later than this into an incident begins another. */
#define INCIDENT_MAX_NS (4 * NS_PER_S)
/* By then an incident has had its snapshot. */
#define SAVED_NS (500 * NS_PER_MS)
/* This part of the ring is left for victims and the owners of locks. */
#define RESERVE_DIVISOR 12

void stack_budget_note(struct stack_budget *budget, const struct worker_ring *ring,
		       const struct stall *stall, uint64_t now_ns)
{
	struct incident *now = &budget->now;
	if (!stall || stall->start_ns > now->until_ns || !now->since_ns ||
	    stall->start_ns > now->since_ns + INCIDENT_MAX_NS) {
		budget->before = now->since_ns ? *now : budget->before;
		*now = (struct incident){.since_ns = stall ? stall->start_ns : 0,
					 .first_page = ring->head.sequence};
		budget->sleepers_pages[0] = budget->sleepers_pages[1] = 0;
	}
	now->until_ns = now_ns;
}

static bool slept_before(const struct stack_budget *budget, uint64_t since_ns)
{
	return since_ns + EARLY_SLEEP_NS < budget->now.since_ns;
}

bool stack_budget_allows(const struct stack_budget *budget, const struct worker_ring *ring,
			 uint64_t since_ns)
{
	const struct incident *now = &budget->now, *before = &budget->before;
	uint64_t pages = ring->page_count / SLEEPERS_DIVISOR;
	uint64_t age_ns = now->until_ns - LESSER(now->since_ns, now->until_ns);
	bool is_early = slept_before(budget, since_ns);
	for (int i = 0; !is_early && i < GROWTH_STEPS && age_ns >> i > NS_PER_S; i++)
		pages += ring->page_count / GROWTH_DIVISOR;
	/* While the last incident waits for its snapshot, the little room left is for the
	 * likeliest. */
	if (before->since_ns && now->until_ns < before->until_ns + SAVED_NS &&
	    ring->head.sequence - before->first_page + (is_early ? pages / 2 : 0) >=
		    ring->page_count - ring->page_count / RESERVE_DIVISOR)
		return false;
	return budget->sleepers_pages[is_early] < pages;
}

void stack_budget_spend(struct stack_budget *budget, uint64_t since_ns, uint64_t pages)
{
	budget->sleepers_pages[slept_before(budget, since_ns)] += pages;
}
