"""Writes each target's first inputs. The head of its C file says what the pieces are."""

import json
import re
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import zstandard

import journals
import lbk
import located

HERE = Path(__file__).parent
MARK = b"\n~~\n"
PAGE_BYTES, COMMITTED, STREAM = 4096, 88, 10
STATE, SCHED, APP, APP_CONTROL, APP_DEFINITIONS, FACTS = 1, 2, 4, 128, 129, 132
TAG_TIME, TAG_REPEAT = 1, 11
ID = b"0123456789abcdef0123456789abcdef01234567"

PROGRAM_PROBES = b"""#lookback:code_base=x0
#probe_app:serve=serve id path lost
p:probe_app/serve /opt/app:0x1040 id=%di:s32 path=+0(%si):string
p:probe_app/serve /opt/app:0x1140 id=+8(%sp):s32
#probe_app:serve__return=serve%return $retval
r:probe_app/serve__return /opt/app:0x1040 retval=%ax:s64
%sdt_shop:sold=sold
p:sdt_shop/sold /opt/app:0x1200(0x4010) arg1=\\7:u8 arg2=@+0x4020:s32
"""
KERNEL_PROBES = b"""#probe:vfs_read=vfs_read file count
p:probe/vfs_read _text+3538944 file=%di:x64 count=%dx:u64
#do_exit code
p:probe/do_exit _text+64 code=%di:s64
#probe:dummy_xmit=dummy_xmit
p:probe/dummy_xmit dummy:dummy_xmit+0
"""


def pieces(*parts):
    return MARK.join(parts)


def texts(*parts):
    return b"".join(part.encode() + b"\0" for part in parts)


def table_rows(target):
    """How many commands a target chooses from."""
    return len(re.findall(r"^\t\{&\w+_command", (HERE / f"fuzz_{target}.c").read_text(), re.M))


def pages_of(data):
    return [data[at : at + PAGE_BYTES] for at in range(0, len(data), PAGE_BYTES)]


def page_piece(page):
    (committed,) = struct.unpack_from("<I", page, COMMITTED)
    if not 0 < committed <= PAGE_BYTES - lbk.PAGE.size:
        return page.rstrip(b"\0")
    header = page[:COMMITTED] + b"\xff" * 4 + page[COMMITTED + 4 : lbk.PAGE.size]
    return header + page[lbk.PAGE.size :][:committed]


def with_repeats(page):
    """The recordings have format version 1. This shortens a page of the scheduler's as 2 would."""
    (committed,) = struct.unpack_from("<I", page, COMMITTED)
    records, places = b"", {}
    for head, value in struct.iter_unpack("<IQ", page[lbk.PAGE.size :][:committed]):
        tag, delta = head & 15, head >> 4
        place = places.setdefault((tag, value >> 22), len(records) // 4)
        if tag != TAG_TIME and place < len(records) // 4 and delta < 1 << 18:
            records += struct.pack("<I", delta << 14 | place << 4 | TAG_REPEAT)
        else:
            records += struct.pack("<IQ", head, value)
    size = struct.pack("<I", len(records))
    header = page[:COMMITTED] + size + page[COMMITTED + 4 : lbk.PAGE.size]
    return (header + records).ljust(PAGE_BYTES, b"\0")


def chunk_pieces(chunks):
    for chunk in chunks:
        yield chunk.header
        yield from [chunk.raw] if chunk.type == lbk.SUMMARY else map(
            page_piece, pages_of(chunk.raw)
        )


def recording(name):
    return lbk.chunks(HERE / "recordings" / name)


def memory():
    return pages_of(zstandard.decompress((HERE / "recordings" / "memory.zst").read_bytes()))


def stored_frame(raw):
    """A zstd frame that holds its contents as they are."""
    block = (len(raw) << 3 | 1).to_bytes(3, "little")
    return b"\x28\xb5\x2f\xfd\xa0" + struct.pack("<I", len(raw)) + block + raw


def snapshot():
    names = ["stall.lbk", "events.lbk", "segment.lbk", "requests.lbk"]
    stall, events, segment, requests = map(recording, names)
    summary = next(chunk for chunk in stall if chunk.type == lbk.SUMMARY)
    recovered = summary._replace(raw=summary.raw + texts("recovered=dump"))
    shortened = [
        each._replace(raw=b"".join(map(with_repeats, pages_of(each.raw))))
        if each.stream == SCHED
        else each
        for each in stall
    ]
    for reading in range(table_rows("snapshot")):
        ended = [*stall, recovered][: len(stall) + reading % 2]
        for chunks in ended, shortened, events, requests, located.chunks():
            yield pieces(bytes([reading, 0]), *chunk_pieces(chunks))
        yield pieces(bytes([reading, 4]), *chunk_pieces(segment), lbk.MAGIC, *chunk_pieces(events))
    with tempfile.NamedTemporaryFile() as file:
        switches = next(chunk for chunk in stall if chunk.stream == SCHED)
        lbk.forge(Path(file.name), [summary, switches], compress=stored_frame)
        whole = file.read()
    for data in whole, whole[:-20]:
        yield pieces(b"\0\1", data)
    yield pieces(b"\2\3", (HERE / "recordings" / "stall.lbk").read_bytes())


def programs():
    by_ring = {}
    for page in memory():
        if page[STREAM] in (APP, APP_CONTROL, APP_DEFINITIONS):
            by_ring.setdefault(page[32:40], []).append(page)
    return [sorted(pages, key=lambda page: page[STREAM] == APP) for pages in by_ring.values()]


def ring():
    for pages in programs():
        for flags in b"\0", b"\1", b"\2":
            yield pieces(flags, *map(page_piece, pages))
    switches = [page for page in memory() if page[STREAM] == SCHED][:3]
    for pages in switches, map(with_repeats, switches):
        yield pieces(b"", *map(page_piece, pages))


def ftrace():
    """A short entry, a leap in time, a long entry, padding, and an absolute time."""
    words = [2, 7, 7, 30, 1, 64, 8, 7, 32 + 29, 8, 0, 31, 1]
    for flags in 0, 2 << 30, 3 << 30:
        yield struct.pack(f"<QQ{len(words)}IQ", 1000, 4 * len(words) | flags, *words, 5)


def core_header(size, physical):
    """With one segment, which follows at once."""
    header = struct.pack(
        "<4s3B9xHHI3QI6H", b"\x7fELF", 2, 1, 1, 4, 62, 1, 0, 64, 0, 0, 64, 56, 1, 0, 0, 0
    )
    return header + struct.pack("<II6Q", 1, 4, 120, 1 << 20, physical, size, size, 0)


def dump():
    pages = memory()
    kernel = [page for page in pages if page[STREAM] not in (APP, APP_CONTROL, APP_DEFINITIONS)]
    facts = [page for page in kernel if page[STREAM] == FACTS]
    state = [page for page in kernel if page[STREAM] == STATE][:1]
    for stream in sorted({page[STREAM] for page in kernel} - {STATE, FACTS}):
        sealed = [*state, *facts, *[page for page in kernel if page[STREAM] == stream][:3]]
        if stream != SCHED:
            sealed.append(next(page for page in kernel if page[STREAM] == SCHED))
        yield pieces(b"\1", *map(page_piece, sealed))
        yield pieces(b"", *[page_piece(page[:56] + bytes(16) + page[72:]) for page in sealed])
        if stream == 8:
            spliced = [page[:STREAM] + b"\x86" + page[STREAM + 1 :] for page in sealed[-3:]]
            defined = [page[:12] + b"\6" + page[13:] for page in facts if page[12] == 2]
            yield pieces(b"\1", *map(page_piece, sealed + spliced + defined))
    for program in programs():
        size, parts = len(program) * PAGE_BYTES, list(map(page_piece, program))
        yield pieces(b"\1", *parts)
        yield pieces(b"\1", *map(page_piece, facts), *parts)
        for physical in 0, 1 << 20:
            yield pieces(b"", core_header(size, physical), *parts)
    flat = b"makedumpfile".ljust(PAGE_BYTES, b"\0") + struct.pack(">QQ", 8192, size)
    yield pieces(b"", flat, *parts, b"\xff" * 16)


def cache():
    for reading in range(table_rows("cache")):
        yield pieces(bytes([reading, 9]), ID + b":shop:sold", PROGRAM_PROBES, PROGRAM_PROBES[23:])
        yield pieces(bytes([reading, 1]), b"vfs_reed", KERNEL_PROBES)
        yield pieces(bytes([reading, 5]), b"probe:dummy_*@dummy", KERNEL_PROBES, KERNEL_PROBES)
    yield pieces(b"\0\3", b"$serve%return", PROGRAM_PROBES)


def perf_data(record, features):
    head = struct.pack(
        "<8s12Q", b"PERFILE2", 104, 0, 0, 0, 104, len(record), 0, 0, features, 0, 0, 0
    )
    return head + record + struct.pack("<QQ", 104, len(record))


def archive():
    builds = [ID, b"/opt/app", PROGRAM_PROBES, b"none-0123", b"[kernel.kallsyms]", KERNEL_PROBES]
    text = b"\0".join([b"lookback probes 1", *builds, b""])
    yield pieces(b"\0", text)
    yield pieces(b"\1", stored_frame(text))
    yield pieces(b"\1", zstandard.compress(text))
    yield pieces(b"\2", perf_data(struct.pack("<IHHI20sB3x", 0, 0x8000, 36, 1, ID, 20), 4))
    yield pieces(b"\2", perf_data(struct.pack("<IHH32xB3x20s", 10, 0x4000, 64, 20, ID), 0))


def operands():
    yield b"shop:sold=vfs_* $params $retval flags=file->f_mode.bits[3]:x32 path:string"
    yield b"ns::operator==%return"
    stack = struct.pack("<17Q", *[0x7000] * 16, 0x1000) + struct.pack("<Q", 0x1010) * 16
    for operands, rules in [
        ("-4@%edi 8@-8(%rbp) 1@%ah -2@$-7 8@%r10", "0e10 8602 41 0d06"),
        (
            "-4@global+4(%rip) 8@(%rax, %rdx, 8) 8f@%xmm0 4@twin",
            "0f0b 7708 8000 3f 1a 3b 2a 33 24 22",
        ),
        ("", "07 80808030"),  # The register 100,663,296 is undefined.
        ("%rax 0x10(%rsp)", "0f03 7700 06 1010 02 7708 1603 06 9207 00 2308 1c 0906 03"),
    ]:
        note = struct.pack("<3Q", 0x1000, 0, 0x4000) + texts("shop", "sold", operands)
        yield pieces(b"* $params", note, bytes.fromhex(rules), stack)


def functions():
    # A function with a loop, a switch, a tail call and a return; then its caller.
    code = bytes.fromhex("f30f1efa 48ffcf 75fb 7403 ff24c2 7801 c3 eb00 e8e8ffffff c5f877 c3")
    index = struct.pack("<4BiI4i", 1, 0x1B, 3, 0x3B, 0, 2, -0x1000, 28, -0xFED, 44)
    index += struct.pack("<2IiI2IiI", 12, 0, -0x1024, 19, 12, 0, -0x1021, 9)
    # Two functions, the first with a call that is inlined from its fifth byte on; and their module.
    go = struct.pack("<I4B8Q", 0xFFFFFFF1, 0, 0, 1, 8, 2, 1, 0x1000, 224, 260, 264, 272, 72)
    go += struct.pack("<6I", 0, 24, 19, 96, 28, 0)
    go += struct.pack("<10I4B7I", 0, 0, 0, 0, 1, 1, 1, 3, 0, 1, 0, 0, 0, 4, 0, 0, 4, 0, 0, 0, 0)
    go += struct.pack("<10I4B", 19, 15, 0, 0, 1, 1, 1, 0, 0, 1, 0, 0, 0, 0).ljust(56, b"\0")
    go += texts("main.(*T[a]).f", "runtime.gopanic").ljust(40, b"\0") + texts("main.go")
    go += bytes([0, 4, 28, 0, 0, 4, 2, 15, 0]).ljust(32, b"\0") + struct.pack("<4I", 0, 15, 1, 0)
    go += struct.pack("<41Q", 0x3000, *[0] * 21, 0x1000, *[0] * 17, 0x3000 + 304)
    for name, arguments, filter in [
        ("T.f", "a=%di:s32 b=+8(-0x10(%sp)):b3@5/32 c=+0(%r8):string", "number == -2 || cpu & 1"),
        ("main.T.f", r"k=\-7:s8 r=$retval g=@+0x40:u16 $comm $stack2", '!(text ~ "!a*") && CPU<1'),
        ("_ZN4shop4CartIiEltEi.isra.0", "s=+u0(@0x10):ustring", "comm != 'app'"),
        ("_RNvXs_Cs1_5storeINtB4_5TablehENtB4_7Compact7compact", "c=%ax:char", "((common_pid>=0))"),
        ("_ZN5store5flush17h0123456789abcdefE.cold.1", "", ""),
    ]:
        yield pieces(name.encode(), arguments.encode(), filter.encode(), code, index, go)


def options():
    for line in [
        "run -a --memory 1.5G --state-memory=8MiB -F 1kHz --after 1h30m --keep unlimited -- ls -l",
        "run --slow runq=2ms --slow io:/dev/sda=1s --slow=softirq:timer=0.5ms --profile lock ls",
        "run --span command=process@redis --on crash,kmem:kfree --filter a==0 --force=mismatch ls",
        "daemon -e kmem:*/stream,stack/,cycles/freq=99/ -e probe:f@./app/period=7/ --boot --json",
        "daemon -p 1,2 --persist kept --persist-interval 50ms --keep-size 20G --keep-age 7d",
        "daemon --cgroup /a --hook true --hook-timeout 5s --cooldown 0 --no-profile irq --dir d",
        "print --from 2026-01-31T12:00:00.5+01:00 --to -2s -e sched,app:* --pid 7 --wall file",
        "explain --tid 5 --from 1234.5 --to +1500000000 -v file",
        "export -o out.html -f pprof --profile offcpu file",
        "top --kind runq,io --by process -n 3 --interval 1 --stacks",
        "kmem --by site --sort live file",
        "boot --size 4M --persist --persist-size 8M kmem",
        "recover --keep 3 --keep-size 1G source",
        "snapshot --reason why --help",
        "env LOOKBACK=off LOOKBACK_RING_SIZE=1.5MiB LOOKBACK_RUNTIME_DIR=/run/lookback",
    ]:
        yield texts(*line.split())
    shipped = (HERE / "../../packaging/lookback.conf").read_text()
    varied = (
        '\ufeff[Daemon]\r\n--Keep_Age: "7d" ; old\r\nall\n\u201ce\u201d\u00a0irq:*,\\\n cycles\n'
        'filter = \'a > 1\' # b\nhook "a \\" b"; c\nmetrics=m\nmetrics-interval=1s\nspan=a=b@c'
    )
    for file in shipped.encode(), varied.encode(), varied.encode("utf-16"), b"slwo = io=1s":
        yield pieces(texts("daemon", "--config", "conf"), file)
    overriding = texts("run", "--config=conf", "-p1", "--no-profile=io", "--check", "ls")
    yield pieces(overriding, b"cgroup=/a\nslow=io=1s\ne=a", b"e=b\nboot=no\nspan=a=b@c")
    yield texts("probe query", "--path", "/app", "--cache-dir", "store", "name")


def control():
    summary = next(chunk.raw for chunk in recording("stall.lbk") if chunk.type == lbk.SUMMARY)
    keys = sorted(
        set(
            re.findall(
                r'reply, "([\w.]+)"', (HERE / "../../src/report/status_output.c").read_text()
            )
        )
    )
    ways = table_rows("control")
    for way in range(ways):
        yield pieces(bytes([way]), summary + texts(*[f"{key}=7" for key in keys], "notice=none"))
        yield pieces(bytes([way]), texts("path=/a.lbk", "warning=late", "bytes=1", "events=2"))
        yield pieces(
            bytes([way]), texts("config.path=/c", "config.restart=a, b", "config.error=no")
        )
    for command in "status", "snapshot", "profiles", "reset", "stop", "reload":
        yield pieces(bytes([ways]), texts(f"command={command}", "reason=why", "leave=1"))
    yield pieces(b"\0", texts("error=no"))
    yield pieces(
        bytes([ways]),
        texts("command=ring", "name=0123456789abcdef.ring"),
        texts("command=no-ring"),
        texts("command=trigger", "reason=why"),
        texts("command=trigger", "span=request", "tid=1", "start_ns=5", "duration_ns=9"),
    )


def runtime():
    """What is read of real processes, so these take root and differ from run to run."""
    programs = HERE.parent / "runtimes/programs"
    image = HERE.parent.parent / "build/release/tests/fuzz/runtime_image"
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    for command in (
        [sys.executable, programs / "stacks.py"],
        ["java", programs / "Stacks.java"],
        ["node", "--no-opt", "--always-sparkplug", programs / "stacks.js", "waiter", "1"],
        ["node", programs / "stacks.js", "waiter", "3000000"],
    ):
        with subprocess.Popen(command, **pipes) as process:
            try:
                told = json.loads(process.stdout.readline())
                yield subprocess.check_output([image, str(told.get("waiter", told)["tid"])])
            finally:
                process.kill()


def jit():
    lines = b"1000 80 first\n0x1800 0x1000 second one\n"
    yield pieces(lines, lines + b"1000 40 third\n", b"2000 10 anew\n")
    dump = struct.pack("<6I2Q", 0x4A695444, 1, 40, 62, 0, 1, 0, 0)
    dump += struct.pack("<2IQ2I4Q", 0, 64, 0, 1, 1, 0, 0x1000, 0x100, 0) + b"loaded\0\0"
    yield pieces(dump, dump + struct.pack("<2IQ2I5Q", 1, 64, 0, 1, 1, 0, 0x1000, 0x2000, 0x100, 0))


def container():
    id, uid = b"0123456789abcdef" * 4, b"0f3c8a52-7d1e-4c55-9a10-5b2f6e9d4c71"
    found, listed = id + b"\napp\norders\nshop\n", b'[{"id":"%s","names":["web"]}]' % id
    yield pieces(
        b"/a.slice/crio-%s.scope" % id, found, b"0123", b"pod_shop_app-%s.log" % id, listed
    )
    yield pieces(b"/kubepods/pod%s/%s" % (uid, id), b"", b"shop/pod", b"shop_pod_" + uid, listed)
    yield pieces(b"/lxc.payload.web/cron.service", b"", b"cron", b"", b"")


def goroutine():
    first, g0, m, g, stack = range(0x10000, 0x10500, 0x100)
    words = {first: g0, g0 + 48: m, m: g0, m + 192: g, g + 48: m, g + 72: g, g + 104: stack}
    words |= {g: stack, g + 8: stack + 32, stack: stack + 16, stack + 8: 1, stack + 24: 2}
    yield b"".join(struct.pack("<Q", words.get(at, 0)) for at in range(first, stack + 32, 8))


def journal():
    rows = [
        journals.row(n, n % 2, port=80, container_id="abcd", path="a.lbk") for n in range(1, 20)
    ]
    chained = journals.encode([rows[0] | {"open": 1, "link": "", "tid": 7, "function": "f"}])
    for plan in range(6):
        yield pieces(bytes([plan]), chained, journals.encode(rows))
    yield pieces(b"\x80", journals.batch(rows[:2]), journals.batch(rows[2:4]))


TARGETS = {
    make.__name__: make
    for make in (
        snapshot,
        ring,
        ftrace,
        dump,
        cache,
        archive,
        operands,
        functions,
        options,
        control,
        runtime,
        jit,
        goroutine,
        journal,
        container,
    )
}


def write(target, folder):
    folder.mkdir(exist_ok=True)
    for number, seed in enumerate(TARGETS[target]()):
        (folder / f"seed-{number:03}").write_bytes(seed)


if __name__ == "__main__":
    write(sys.argv[1], Path(sys.argv[2]))
