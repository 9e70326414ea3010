#include "boot_parameters.h"
#include "command.h"

static int run(char **argv)
{
	struct boot_parameters boot = {0};
	struct arguments arguments = parse_arguments(&boot_command, argv, &boot);
	struct error err;
	int r = boot_parameters_make(&boot, arguments.operands, &err);
	if (*boot.why_unchecked.message)
		say("note: the names are not checked: %s", boot.why_unchecked.message);
	if (r < 0) {
		report(&err);
		return EXIT_USAGE;
	}
	if (boot.persists && !boot.survives_kexec)
		say("note: this buffer survives a reboot, but not a kexec; for that, run this as root on the machine itself");
	else if (boot.persists && isatty(results.fd))
		say("note: in /etc/default/grub, write the $ as \\\\\\$");
	if (arguments.json) {
		struct json json = json_result();
		json_string(&json, "parameters", boot.text);
		json_number_if(&json, "bytes_per_cpu", boot.captures, boot.bytes);
		json_number_if(&json, "reserved_bytes", boot.persists, boot.reserved_bytes);
		json_close(&json, "}");
		return EXIT_SUCCESS;
	}
	output_line(&results, "%s", boot.text);
	output_flush(&results);
	if (isatty(results.fd))
		say("add these to the kernel's parameters%s, reboot, and start `lookback daemon%s%s`",
		    boot.persists ? " (Linux 6.12 or later)" : "", boot.captures ? " --boot" : "",
		    boot.persists ? " --persist DIR" : "");
	return EXIT_SUCCESS;
}

static const struct option options[] = {
	{"size", .value = "SIZE", .type = &size_type, STORED_IN(struct boot_parameters, bytes),
	 .least = 64 * KIB, .most = 64 * GIB,
	 .help = "The buffer of each CPU (4M for rare events; else up\nto 128M, and a seventh of the memory in all)"},
	{"persist", .type = &flag_type, STORED_IN(struct boot_parameters, persists),
	 .help = "Set memory aside for a buffer that outlives a\nreboot (Linux 6.12 and later)"},
	{"persist-size", .value = "SIZE", .type = &size_type,
	 STORED_IN(struct boot_parameters, persist_bytes), .least = 256 * KIB, .most = GIB,
	 .help = "That buffer's size for each CPU (4M)"},
	{"no-check", .type = &flag_type, STORED_IN(struct boot_parameters, is_unchecked),
	 .help = "For another machine: check nothing against this one"},
	{0},
};

const struct command boot_command = {
	.name = "boot",
	.summary = "Print the kernel parameters that capture a boot, or outlive a reboot",
	.operands = {"[EVENT...]", .most = SIZE_MAX},
	.details =
		"The events are named as for -e; the default is initcall. After the reboot,\n"
		"`lookback daemon --boot` saves them, and goes on recording them. With\n"
		"--persist and no events, it prints only what `lookback daemon --persist` can use.",
	.example = "sudo lookback boot kmem initcall",
	.options = options,
	.run = run,
};
