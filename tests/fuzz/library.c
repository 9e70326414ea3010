#include "library.h"

#include "settings.h"

#include <stdlib.h>

void library_read_environment(char **variables)
{
	char **own = environ;
	environ = variables;
	lookback_mode_ = MODE_UNKNOWN;
	settings_read_environment();
	environ = own;
	if (settings.event_pages < APP_EVENT_PAGES_MIN ||
	    settings.event_pages > APP_EVENT_PAGES_MAX)
		abort();
}
