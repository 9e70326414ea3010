#include "script.h"

/* A program's build-id note is looked for in its first 64 KiB. The note holds 4, the id's length,
 * 3, "GNU" and the id. */
static const char prologue[] =
	"#!/bin/sh\n"
	"# Made by `lookback probe script`. It checks every build-id first, and then sets the probes.\n"
	"#\n"
	"#   sh SCRIPT [--force | --force=mismatch | --remove]\n"
	"set -eu\n"
	"mode=${1-}\n"
	"die() { printf '%s\\n' \"$0: $*\" >&2; exit 1; }\n"
	"case $mode in '' | --force | --force=mismatch | --remove) ;; *) die \"unknown option $mode\" ;; esac\n"
	"\n"
	"build_id() {\n"
	"\thex=$(dd if=\"$1\" bs=65536 count=1 2>/dev/null | od -An -v -tx1 | tr -d ' \\n')\n"
	"\thex=$(printf '%s\\n' \"$hex\" | grep -o '04000000..00000003000000474e5500.*' | head -n 1)\n"
	"\t[ -n \"$hex\" ] || { echo none; return; }\n"
	"\tprintf '%s\\n' \"$hex\" | cut -c \"33-$((32 + 2 * 0x$(printf '%s\\n' \"$hex\" | cut -c 9-10)))\"\n"
	"}\n"
	"\n"
	"# check WHAT NOTES BUILD-ID\n"
	"check() {\n"
	"\t[ \"$step\" = check ] || return 0\n"
	"\t[ -r \"$2\" ] || die \"$1 is not there\"\n"
	"\tfound=$(build_id \"$2\")\n"
	"\tif [ \"$found\" != \"$3\" ]; then\n"
	"\t\tproblem=\"these probes are for ANOTHER BUILD, $3, and $1 is $found\" force=--force=mismatch\n"
	"\telif [ \"$found\" = none ]; then\n"
	"\t\tproblem=\"$1 has NO BUILD-ID, so nothing proves that these probes are for it\" force=--force\n"
	"\telse\n"
	"\t\treturn 0\n"
	"\tfi\n"
	"\tcase $mode in\n"
	"\t\"$force\"*) printf '%s\\n' \"$0: warning: $problem\" >&2 ;;\n"
	"\t*) die \"$problem; take the risk of wrong events and crashes with $force\" ;;\n"
	"\tesac\n"
	"}\n"
	"\n"
	"# probe LIST KIND GROUP/EVENT FILE REST\n"
	"probe() {\n"
	"\tcase $step in\n"
	"\tvacant) [ ! -e \"$tracing/events/$3\" ] || die \"$3 is set already; use --remove first\" ;;\n"
	"\tremove) [ ! -e \"$tracing/events/$3\" ] || echo \"-:$3\" >>\"$tracing/$1\" ;;\n"
	"\tset)\n"
	"\t\t# ftrace cannot take a path with a space or a #.\n"
	"\t\tcase $4 in *[!A-Za-z0-9_./+-]*) exec 3<\"$4\"; file=/proc/$$/fd/3 ;; *) file=$4 ;; esac\n"
	"\t\tif printf '%s\\n' \"$2:$3 ${file:+$file:}$5\" >>\"$tracing/$1\"; then\n"
	"\t\t\techo \"$3\"\n"
	"\t\telse\n"
	"\t\t\tprintf '%s\\n' \"$0: the kernel refuses $3; see $tracing/error_log\" >&2\n"
	"\t\t\tstatus=1\n"
	"\t\tfi\n"
	"\t\t;;\n"
	"\tesac\n"
	"}\n"
	"\n"
	"all() {\n"
	"\tstep=$1\n";

static const char epilogue[] =
	"}\n"
	"\n"
	"[ \"$mode\" = --remove ] || all check\n"
	"tracing=/sys/kernel/tracing status=0\n"
	"[ -e $tracing/events ] || mount -t tracefs tracefs $tracing || die 'cannot mount tracefs; run this as root'\n"
	"if [ \"$mode\" = --remove ]; then all remove; else all vacant; all set; fi\n"
	"exit $status\n";

/* Appends a space, and the parts as one word. */
static void add_word(struct bytes *script, const char *first, const char *second, const char *third)
{
	const char *parts[] = {first, second, third};
	bytes_append(script, " '", 2);
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		for (const char *at = parts[i]; *at; at++)
			bytes_append(script, *at == '\'' ? "'\\''" : at, *at == '\'' ? 4 : 1);
	bytes_append(script, "'", 1);
}

void script_begin(struct bytes *script)
{
	bytes_append(script, prologue, strlen(prologue));
}

void script_add(struct bytes *script, const struct resolved *resolved, const char *path)
{
	const char *module = resolved->set.module;
	bytes_printf(script, "\tcheck");
	add_word(script,
		 path	   ? path
		 : *module ? "the module "
			   : "the running kernel",
		 path ? "" : module, "");
	if (path || !*module)
		add_word(script, path ? path : "/sys/kernel/notes", "", "");
	else
		add_word(script, "/sys/module/", module, "/notes/.note.gnu.build-id");
	bytes_printf(script, " %s\n", build_id_shown(&resolved->build.id));
	vec_each(probe, &resolved->set.all) {
		bytes_printf(script, "\tprobe %cprobe_events %c %s/%s", path ? 'u' : 'k',
			     probe->is_return ? 'r' : 'p', probe->group.text, probe->event.text);
		add_word(script, path ? path : "", "", "");
		add_word(script, probe->place, probe->arguments, "");
		bytes_printf(script, "\n");
	}
}

void script_end(struct bytes *script)
{
	bytes_printf(script, "%s", epilogue);
}
