/* Built several times over, as a program and as a plugin, alike but for the name SPIN. */
#include "spin.h"

#include <stdlib.h>
#include <unistd.h>

DEFINE_SPIN(SPIN)

void plugin_entry(long ms);
void plugin_entry(long ms)
{
	SPIN(ms);
}

/* spinner MS [PROGRAM ARGUMENT...] spins, and then becomes PROGRAM. */
int main(int argc, char **argv)
{
	plugin_entry(argc > 1 ? strtol(argv[1], NULL, 10) : 0);
	return argc > 2 ? execvp(argv[2], argv + 2) : 0;
}
