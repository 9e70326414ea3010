"""Our reading of arm64's instructions agrees with objdump's, for all of Debian's C library."""

import re
import subprocess
from collections import namedtuple

import pytest

from support import needs

pytestmark = pytest.mark.slow

Decoded = namedtuple("Decoded", "kind target effect amount link link_offset takes_probe")
PLAIN, MOVES_STACK, CALL, JUMP, RETURN, TRAP = range(6)
ADDS, PUSHES, POPS, STORES, LOADS, BEGINS, ENDS, _, CHANGES_FRAME, CHANGES_STACK = range(1, 11)
LINK_STORES, LINK_LOADS, LINK_CHANGES = range(1, 4)
KINDS = {"blr?": CALL, r"b|br|b\.\w+|[ct]bn?z": JUMP, "ret": RETURN, "brk|udf": TRAP}
TRANSFER = r"(ld|st)(?:p|u?r) (\w+)(?:, (\w+))?, \[sp(?:, #(-?\d+))?\](!|, #-?\d+)?$"
NO_RESULT = r"st|cm[pn]|ccm|tst|[ct]bn?z|b|ret|prfm|fcc?mp|msr|dc|ic"


def check_transfer(ours, operation, first, second, offset, step):
    at = int(offset or 0)
    moved = at if step == "!" else int(step[3:]) if step else 0
    places = {first: at, second: at + 8}
    is_load = operation == "ld"
    if "x30" in places:
        assert (ours.link, ours.link_offset) == (
            LINK_LOADS if is_load else LINK_STORES,
            places["x30"],
        )
    if "x29" in places and not moved:
        assert (ours.effect, ours.amount) == (LOADS if is_load else STORES, places["x29"])
    elif moved:
        expected = ADDS if first != "x29" else POPS if is_load else PUSHES
        assert (ours.effect, ours.amount) == (expected, moved)


def check(ours, text):
    name, _, operands = text.partition(" ")
    kind = next((kind for pattern, kind in KINDS.items() if re.fullmatch(pattern, name)), None)
    if kind:
        target = re.search(r"(\w+) <", text)
        is_odd_return = kind == RETURN and operands
        assert (ours.kind, ours.target) == (
            JUMP if is_odd_return else kind,
            int(target[1], 16) if target else 0,
        )
    elif found := re.match(TRANSFER, text):
        check_transfer(ours, *found.groups())
    elif found := re.match(r"(add|sub|mov) (sp|x29), (sp|x29)(?:, #(\w+)(, lsl #12)?)?$", text):
        amount = int(found[4] or "0", 0) << (12 if found[5] else 0)
        effect = {"sp sp": ADDS, "x29 sp": BEGINS, "sp x29": ENDS}.get(f"{found[2]} {found[3]}")
        assert ours.effect == (effect or CHANGES_FRAME)
        assert not effect or ours.amount == (-amount if found[1] == "sub" else amount)
    else:
        result = (
            None
            if re.match(NO_RESULT, name) and name[:2] not in ("bi", "bf")
            else operands.split(",")[0]
        )
        assert (ours.kind == MOVES_STACK) == (result == "sp")
        assert result not in ("x29", "w29") or ours.effect == CHANGES_FRAME
        assert result not in ("x30", "w30") or ours.link == LINK_CHANGES
    if re.match(r"ldr\w* \w+, \w+ <|(ld|st)\w*x[rp]|svc|mrs|msr|brk", text):
        assert not ours.takes_probe


def decode(build, path):
    """Each instruction of the file, as objdump's text and as ours."""
    needs("aarch64-linux-gnu-objdump")
    listing = subprocess.check_output(["aarch64-linux-gnu-objdump", "-d", path], text=True)
    rows = re.findall(r"^ +(\w+):\t(\w{8}) \t([^/\n]*)", listing, re.M)
    asked = "".join(f"{address} {word}\n" for address, word, _ in rows)
    said = subprocess.check_output([build.tests / "decoded", "aarch64"], input=asked, text=True)
    return [
        (" ".join(text.split()), Decoded(*map(int, line.split())))
        for (_, _, text), line in zip(rows, said.splitlines(), strict=True)
    ]


def test_each_instruction_means_what_objdump_says(build):
    instructions = decode(build, "/usr/aarch64-linux-gnu/lib/libc.so.6")
    assert len(instructions) > 200_000
    for text, ours in instructions:
        try:
            check(ours, text)
        except AssertionError as problem:
            raise AssertionError(f"{text}: {ours}") from problem


def test_no_load_of_a_literal_takes_a_probe(build, work):
    """That is an oops on some kernels, and the C library has no such load."""
    needs("aarch64-linux-gnu-as")
    loads = ["ldr w0", "ldr x0", "ldrsw x0", "ldr s0", "ldr d0", "ldr q0", "prfm pldl1keep"]
    source = "".join(f"{load}, 1f\n" for load in loads) + "1: ldr x0, [x1]\n"
    command = ["aarch64-linux-gnu-as", "-o", work / "loads.o"]
    subprocess.run(command, input=source, text=True, check=True)
    taken = [ours.takes_probe for _, ours in decode(build, work / "loads.o")]
    assert taken == [False] * len(loads) + [True]
