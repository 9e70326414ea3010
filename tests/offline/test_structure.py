"""scripts/check-structure passes the sources, and fails on what it is there to find."""

import subprocess

import pytest
from support import ROOT


def check(folder):
    command = [ROOT / "scripts/check-structure", folder]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    return done.returncode, done.stdout


def check_files(work, files):
    for name, text in files.items():
        (work / name).parent.mkdir(parents=True, exist_ok=True)
        (work / name).write_text(text + "\n")
    return check(work)


def test_the_sources_keep_to_their_structure():
    assert check(ROOT / "src") == (0, "")


def test_an_include_may_not_name_a_folder(work):
    status, said = check_files(work, {"base/a.c": '#include "../cli/command.h"'})
    assert status == 1 and "base/a.c:1" in said


@pytest.mark.parametrize(
    "line",
    [
        "#ifdef __x86_64__",
        "return header.e_machine == EM_X86_64;",
        "return context->regs.rip;",
        "return __builtin_ia32_rdtsc();",
        '__asm__ volatile("pause");',
        "#include <cpuid.h>",
        'return strcmp(name, "do_syscall_64");',
    ],
)
def test_x86_is_named_only_in_its_folder(work, line):
    assert check_files(work, {"arch/x86_64/a.c": line}) == (0, "")
    status, said = check_files(work, {"kernel/a.c": line})
    assert status == 1 and "kernel/a.c:1" in said and "belongs in src/arch/x86_64" in said


def test_modules_may_not_include_each_other_in_a_circle(work):
    chain = {
        "lib/a.c": '#include "a.h"\n#include "b.h"',
        "lib/a.h": "",
        "lib/b.h": '#include "c.h"',
        "lib/inner/c.h": "",
        "lib/inner/c.c": '#include "c.h"',
    }
    assert check_files(work, chain) == (0, "")
    status, said = check_files(work, {"lib/inner/c.c": '#include "a.h"'})
    assert status == 1 and "in a circle" in said
    assert all(f"./lib/{name}\n" in said for name in ("a", "b", "inner/c"))


def test_a_header_beside_a_file_hides_others_of_its_name(work):
    files = {
        "format/ring.h": "",
        "format/page.c": '#include "ring.h"',
        "format/page.h": "",
        "lib/ring.h": '#include "page.h"',
    }
    assert check_files(work, files) == (0, "")
