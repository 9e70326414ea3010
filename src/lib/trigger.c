/* Records an event, and asks the recorder for a snapshot. */
#include "process.h"
#include "recorder_link.h"
#include "settings.h"

void lookback_trigger(const char *reason)
{
	reason = reason ? reason : "";
	LOOKBACK_EVENT("lookback.trigger", reason);
	if (LOAD(lookback_mode_) == MODE_ON && LOAD(process.epoch))
		link_trigger(reason, NULL);
}
