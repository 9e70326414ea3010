#include <lookback.h>

void plugin_entry(long round);
void plugin_entry(long round)
{
	LOOKBACK_SPAN("plugin", round);
}
