"""Where the machine forbids something, one message names the cause and the rest works."""

import json
import time

import pytest

from support import Build, in_mount_namespace, spins


def warnings(done):
    return [line for line in done.stderr.splitlines() if "warning" in line]


def verdicts(done):
    return {check["name"]: check["status"] for check in json.loads(done.stdout)["checks"]}


def test_doctor_finds_that_recording_works(lookback):
    found = verdicts(lookback("doctor", "--json", "--dir", "new/folder"))
    assert set(found.values()) == {"ok"} and not list(lookback.work.iterdir())
    assert verdicts(lookback("doctor", "--json", "--dir", "/etc/passwd/x"))["storage"] == "warning"


def test_without_root_the_command_runs_and_the_snapshot_says_what_it_lacks(lookback):
    command, _ = lookback.for_nobody()
    done = lookback.execute(*command, "run", "sh", "-c", "echo ran; exit 4", status=4)
    (message,) = warnings(done)
    assert done.stdout == "ran\n" and "no kernel events" in message and "sudo" in message
    path = json.loads(lookback.execute(*command, "list", "--json").stdout)["snapshots"][0]["path"]
    assert "not root" in lookback.execute(*command, "info", path).stdout
    assert "not root" in lookback.execute(*command, "print", path).stderr
    assert (
        verdicts(lookback.execute(*command, "doctor", "--json", status=1))["scheduler"] == "failed"
    )


def test_without_btf_there_are_still_samples_of_the_command_and_its_children(lookback):
    under = in_mount_namespace("mount -t tmpfs none /sys/kernel/btf")
    snapshot = lookback.record("sh", "-c", "alpha 500; true", under=under)
    (message,) = warnings(snapshot.run)
    assert "no scheduler events" in message and "CONFIG_DEBUG_INFO_BTF" in message
    assert spins(snapshot.samples("alpha")) == {"spin_alpha"}
    found = verdicts(lookback("doctor", "--json", under=under, status=1))
    assert (found["scheduler"], found["samples"]) == ("failed", "ok")


@pytest.mark.parametrize(
    "options, cause",
    [
        (["--pid", "--fork"], "/proc is that of another pid namespace"),
        (["--map-root-user"], "a user namespace is unsupported"),
    ],
)
def test_start_up_says_which_namespaces_are_unsupported(lookback, options, cause):
    (message,) = warnings(lookback("run", "true", under=["unshare", *options]))
    assert cause in message


def test_a_recorder_in_other_namespaces_keeps_the_hosts_time(lookback):
    before = time.monotonic_ns(), time.time_ns()
    snapshot = lookback.record(
        "alpha",
        100,
        under=[
            "unshare",
            "--mount",
            "--net",
            "--uts",
            "--ipc",
            "--cgroup",
            "--time",
            "--monotonic",
            5000,
            "--fork",
        ],
    )
    samples = snapshot.samples("alpha")
    assert spins(samples) == {"spin_alpha"} and not warnings(snapshot.run)
    assert before[0] < samples[0]["time_ns"] < snapshot.info["end_ns"] < time.monotonic_ns()
    assert before[1] < samples[0]["wall_ns"] < time.time_ns()


@pytest.mark.parametrize(
    "programs, lost, kept",
    [("lb_lock_", "no lock profile", 6), ("lb_tick", "no latency", 0)],
)
def test_a_program_that_the_kernel_refuses_costs_only_what_needs_it(lookback, programs, lost, kept):
    shim = Build("release").tests / "refuse_programs.so"
    under = [
        "env",
        f"LD_PRELOAD={shim}",
        f"REFUSED={programs}",
        "ASAN_OPTIONS=verify_asan_link_order=0",
    ]
    snapshot = lookback.record("alpha", "200", options=["--profile", "lock"], under=under)
    (notice,) = snapshot.info["notices"]
    assert notice.startswith(lost) and snapshot.switches()
    kinds = {profile["kind"] for profile in snapshot.read("top")[0]["profiles"]}
    assert (
        "lock" not in kinds
        and len(kinds & {"runq", "blocked", "io", "irq", "reclaim", "irqoff"}) == kept
    )
