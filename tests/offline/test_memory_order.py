"""The protocol of a ring's page on arm64, judged by herd7 with Arm's own model of memory.

Emulation keeps x86's order, and so cannot show a missing barrier. The litmus test is put together
from the accesses and barriers of the real functions, in the order in which the source has them.
"""

import re
import subprocess

import pytest

from guest_kernels import prepare_herd
from support import PATIENCE, ROOT

pytestmark = pytest.mark.slow

PLACES = dict(sequence="X0", base_time="X1", committed_bytes="X2", data="X3", events="X4")
# What the kernel's compiler for BPF makes of the exchange in bpf_order_stores().
EXCHANGE = "SWPAL WZR,W9,[own]"
FENCES = {
    "bpf_order_stores()": EXCHANGE,
    "(__ATOMIC_RELEASE)": "DMB ISH",
    "(__ATOMIC_ACQUIRE)": "DMB ISHLD",
}
WEAKER = {EXCHANGE: "NOP", "DMB ISH": "NOP", "DMB ISHLD": "NOP", "STLR": "STR", "LDAR": "LDR"}
# Everything holds 1 from the page's last use, and the writer stores 2. The reader has W10 to W15.
OUTCOME = """exists (
    (1:X11=1 /\\ 1:X15=1 /\\ (~1:X12=1 \\/ 1:X13=2 \\/ 1:X14=2)) \\/
    (1:X11=2 /\\ 1:X15=2 /\\ (1:X12=1 \\/ 1:X13=1 \\/ (1:X12=2 /\\ 1:X14=1))) \\/
    (1:X10=2 /\\ ~(1:X11=2 /\\ 1:X12=2)))"""


def statements(path, function):
    text = (ROOT / "src" / path).read_text()
    body = re.search(rf"^\w[^\n]*\b{function}\([^{{;]*\{{(.*?)^\}}", text, re.M | re.S)[1]
    return re.sub(r"/\*.*?\*/", "", body, flags=re.S).split(";")


def fence_in(statement):
    return [code for text, code in FENCES.items() if statement.strip().endswith(text)]


def stores(path, function):
    code = []
    for statement in statements(path, function):
        found = re.match(r"\s*(?:\w+\(&?)?[\w>-]+(?:header\.|(?=events))(\w+)\W+(\w*)", statement)
        if "page_void(" in statement:
            code += stores(path, "page_void")
        elif found and found[1] in PLACES:
            operation = "STLR" if "__ATOMIC_RELEASE" in statement else "STR"
            code.append(f"{operation} {'WZR' if found[2] == '0' else 'W8'},[{PLACES[found[1]]}]")
        code += fence_in(statement)
    return code


def writer(begin, commit):
    return ["MOV W8,#2", *begin, f"STR W8,[{PLACES['data']}]", *commit]


def writers():
    protocol, in_bpf = "format/page_protocol.h", "kernel/ring.bpf.h"
    commit = stores(protocol, "page_commit") + stores("format/ring_writer.c", "ring_writer_commit")
    return {
        "bpf": writer(stores(in_bpf, "page_restart"), stores(in_bpf, "ring_commit")),
        "program": writer(stores(protocol, "page_begin"), commit),
    }


def reader():
    code, registers = [], iter(range(10, 16))
    view = [
        each for each in statements("kernel/bpf_rings.c", "bpf_rings_view") if ">events" in each
    ]
    for statement in view + statements("format/page_protocol.h", "page_copy"):
        if found := re.search(r"__atomic_load_n\(&\S+[.>](\w+), __ATOMIC_(\w+)", statement):
            operation = "LDAR" if found[2] == "ACQUIRE" else "LDR"
            code.append(f"{operation} W{next(registers)},[{PLACES[found[1]]}]")
        elif "memcpy(copy, live" in statement:
            code += [f"LDR W{next(registers)},[{PLACES[name]}]" for name in ("base_time", "data")]
        code += fence_in(statement)
    assert next(registers, None) is None
    return code


def can_go_wrong(work, writing, reading):
    first = [f"int {name}=1" for name in PLACES]
    # With a word for each exchange, there are far fewer executions to try.
    first += [f"0:X{16 + at}=own{at}" for at, line in enumerate(writing) if line == EXCHANGE]
    writing = [line.replace("own", f"X{16 + at}") for at, line in enumerate(writing)]
    first += [f"{cpu}:{register}={name}" for cpu in "01" for name, register in PLACES.items()]
    rows = [("P0", "P1"), *zip(writing + [""] * len(reading), reading + [""] * len(writing))]
    table = "".join(f"{left} | {right} ;\n" for left, right in rows if left or right)
    (work / "page.litmus").write_text(
        f"AArch64 page\n{{ {'; '.join(first)}; }}\n{table}{OUTCOME}\n"
    )
    said = subprocess.check_output(
        [*prepare_herd(), "-speedcheck", "true", work / "page.litmus"], text=True, timeout=PATIENCE
    )
    return re.search(r"^Observation page (\w+)", said, re.M)[1] != "Never"


def weakened(code):
    """Each way to leave out one piece of order."""
    for at, line in enumerate(code):
        strong = line if line in WEAKER else line.split()[0]
        if strong in WEAKER:
            yield [*code[:at], line.replace(strong, WEAKER[strong]), *code[at + 1 :]]


@pytest.mark.other_version
@pytest.mark.parametrize("name", ["bpf", "program"])
def test_a_reader_sees_a_page_whole_and_every_barrier_is_needed_for_that(work, name):
    writing, reading = writers()[name], reader()
    assert not can_go_wrong(work, writing, reading)
    faulty = [(each, reading) for each in weakened(writing)]
    faulty += [(writing, each) for each in weakened(reading)]
    assert [can_go_wrong(work, *each) for each in faulty] == [True] * 8


def test_the_barrier_of_bpf_programs_is_an_exchange_there(work):
    source = '#include "host_kernel.h"\nvoid f(int *p) { *p = 1; bpf_order_stores(); p[1] = 2; }'
    command = [
        "clang",
        "-target",
        "bpf",
        "-mcpu=v3",
        "-O2",
        f"-I{ROOT}/src/arch/arm64",
        "-xc",
        "-S",
    ]
    code = subprocess.check_output([*command, "-", "-o", "-"], input=source, text=True)
    assert re.search(r"\(r1 \+ 0\) = .*xchg_64.*\(r1 \+ 4\) = ", code, re.S)
