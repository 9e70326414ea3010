"""A cache of Debian's cloud kernel, in guests that have no debuginfo, with KASLR on."""

import random
import re
import shutil
from pathlib import Path

import pytest

from debian_packages import Unavailable
from guest_kernels import prepare, prepare_debuginfo
from manual import AS_ROOT_ALREADY, example
from probing import Prober, fired
from sealed_guest import run_sealed
from support import Build, Snapshot, cannot_run

pytestmark = [pytest.mark.guest, pytest.mark.any_preemption]

# O_WRONLY | O_CREAT | O_APPEND | O_LARGEFILE
FLAGS = 0o102101
DEFINITIONS = ["* $params", "do_sys_openat2 $params filename:string how->flags $retval"]

AT_HOME = example("guides/probes#on-the-build-machine")
ABROAD = example("guides/probes#on-the-production-machine")
IN_A_BUILD = example("guides/probes#make-it-part-of-a-kernels-build")
ON_ITS_OWN = (
    f"""
({AS_ROOT_ALREADY} cd manual; export HOME=$PWD; {ABROAD}) >/out/manual
"""
    + """
lookback probe import kernel.lbp
grep -E ' _e?text$' /proc/kallsyms >/out/text
events=probe:do_sys_openat2,probe:do_sys_openat2%return
lookback run --slow none --dir /out/e -e $events -- sh -c ': >>/tmp/by-e'
mount -t tracefs tracefs /sys/kernel/tracing; tracing=/sys/kernel/tracing
cat $tracing/kprobe_events >/out/left

perf record -q -N -B -e "$(lookback probe add do_sys_openat2)" -- sh -c ': >>/tmp/by-perf'
perf script -F event,trace >/out/perf
lookback probe remove do_sys_openat2

PATH=/bin sh set.sh
echo 1 >$tracing/events/probe/enable; : >>/tmp/by-script; echo 0 >$tracing/events/probe/enable
cat $tracing/trace >/out/script
sh set.sh --remove

! lookback probe add dummy_change_carrier 2>/out/unloaded
insmod dummy.ko; ip link set dummy0 up
toggle='cd /sys/class/net/dummy0; echo 0 >carrier; echo 1 >carrier'
lookback run --slow none --dir /out/module -e probe:dummy_change_carrier -- sh -c "$toggle"

lookback probe add $(cat sample) >/out/added 2>/out/refused || true
mount -t debugfs debugfs /sys/kernel/debug
cat /sys/kernel/debug/kprobes/blacklist >/out/blacklist
awk 'NR == FNR { named[$1]; next } $1 in named' sample \\
    $tracing/available_filter_functions >/out/hooked
"""
)

ON_ANOTHER = """
lookback probe import kernel.lbp
! lookback run --slow none -e probe:do_sys_openat2 -- true 2>/out/e
! lookback probe add do_sys_openat2 2>/out/add
! sh set.sh 2>/out/script
mount -t tracefs tracefs /sys/kernel/tracing
cat /sys/kernel/tracing/kprobe_events >/out/left
"""


@pytest.fixture
def shipper(work):
    """A build machine that has the cloud kernel's debuginfo, and a folder to ship."""
    with Prober(Build("release"), work) as driver:
        try:
            driver.kernel = prepare("cloud")
            driver.debuginfo = prepare_debuginfo(driver.kernel)
        except Unavailable as reason:
            cannot_run(str(reason))
        (work / "shipped").mkdir()
        yield driver


def ship(shipper):
    shipper.probe("archive", "-o", "shipped/kernel.lbp")
    shipper.probe("script", "-o", "shipped/set.sh", "do_sys_openat2")


def check_on_its_own(shipper):
    report = shipper.cache(shipper.debuginfo / "vmlinux", *DEFINITIONS)
    assert report["functions"] > 40000 and len(report["skipped"]) < report["functions"] / 100
    places = {}
    for probe in shipper.ask("query", f"{report['build_id']}:*"):
        places.setdefault(probe["name"], []).append(
            int(re.search(r"_text\+(\d+)", probe["line"])[1])
        )
    sample = random.Random(1).sample(sorted(places), 500)
    (shipper.work / "shipped/sample").write_text("\n".join(sample))
    (module,) = shipper.kernel.folder.rglob("lib/modules/*/kernel/drivers/net/dummy.ko")
    shipper.cache(shutil.copy(module, shipper.work / "shipped"), "--debuginfo", shipper.debuginfo)
    ship(shipper)
    shipper.shell(
        f"mkdir tree shipped/manual; cd tree; ln -s {shipper.debuginfo}/vmlinux\n"
        f"cp {shipper.debuginfo}/dummy.ko .; {IN_A_BUILD}\n"
        f"lookback probe import kernel.lbp --cache-dir ../imported; export HOME=$PWD; {AT_HOME}\n"
        "cp kernel.lbp ../shipped/manual"
    )
    assert len(shipper.ask("list", "--cache-dir", "imported")[0]) == 2
    out = shipper.work / "out"
    programs = [shipper.build.lookback, Path(shutil.which("perf"))]
    run_sealed(shipper.kernel, programs, shipper.work / "shipped", ON_ITS_OWN, out)

    assert 'probe:do_sys_openat2 filename="' in (out / "manual").read_text()
    text = range(*(int(at, 16) for at in (out / "text").read_text().split()[::3]))
    assert text.start != 0xFFFFFFFF81000000 and not (out / "left").read_text()
    (name, fields), result = fired(Snapshot(out / "e"))[-2:]
    assert (fields["dfd"], fields["filename"], fields["flags"]) == (-100, "/tmp/by-e", FLAGS)
    assert (name, result) == ("do_sys_openat2", ("do_sys_openat2__return", {"retval": 3}))
    for way in "perf", "script":
        assert f'filename="/tmp/by-{way}" flags={FLAGS} dfd=-100' in (out / way).read_text()
    assert "dummy, which is not loaded" in (out / "unloaded").read_text()
    calls = Snapshot(out / "module").events("-e", "probe")
    assert [(e["binary"], e["fields"]["new_carrier"]) for e in calls] == [
        ("[dummy]", 0),
        ("[dummy]", 1),
    ]
    check_sample(out, text, {name: places[name] for name in sample})


def check_sample(out, text, places):
    """What is refused has been freed, is on the blacklist, or is hidden from ftrace."""
    added = set(re.findall(r"^probe:(\w+)$", (out / "added").read_text(), re.M))
    refused = re.findall(r"the kernel refuses the probe (\w+)", (out / "refused").read_text())
    assert len(refused) == len((out / "refused").read_text().splitlines())
    assert added | set(refused) >= set(places) and len(added) > 300
    forbidden = [
        range(int(start, 16), int(end, 16))
        for start, end in re.findall(r"0x(\w+)-0x(\w+)", (out / "blacklist").read_text())
    ]
    hooked = set((out / "hooked").read_text().split())
    assert len(hooked) > 300
    for name in hooked.intersection(refused):
        addresses = [text.start + offset for offset in places[name]]
        assert any(at not in text or any(at in r for r in forbidden) for at in addresses), name


def check_on_another(shipper, kernel):
    build_id = shipper.cache(shipper.debuginfo / "vmlinux", DEFINITIONS[1])["build_id"]
    ship(shipper)
    out = shipper.work / "out"
    run_sealed(prepare(kernel), [shipper.build.lookback], shipper.work / "shipped", ON_ANOTHER, out)
    refusals = [(out / way).read_text() for way in ("e", "add", "script")]
    ids = {tuple(re.findall(r"\b[0-9a-f]{40}\b", refusal)) for refusal in refusals}
    ((cached, running),) = ids
    assert cached == build_id != running and not (out / "left").read_text()


@pytest.mark.routinely_on("6.12")
def test_a_shipped_cache_probes_its_own_kernel_and_no_other(shipper, kernel):
    if kernel == "6.1":
        check_on_its_own(shipper)
    else:
        check_on_another(shipper, kernel)
