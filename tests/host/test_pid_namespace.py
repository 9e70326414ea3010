"""A recorder in a pid namespace of its own, as in a development container."""

import pytest

from planted import ANYWHERE
from support import Snapshot, check_planted, functions, spins

INSIDE = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
ID_IS_OUTSIDE = 1 << 21


@pytest.mark.alone
@pytest.mark.parametrize("name", ["mutex", "chain-unix", "file-lock"])
def test_a_stall_is_explained_with_the_ids_of_that_namespace(lookback, name):
    def run(script, folder):
        lookback.execute(*INSIDE, "bash", "-euc", f"out={folder}\n{script}")
        return Snapshot(min(lookback.work.glob(f"{folder}/*.lbk")), lookback.build)

    snapshot = check_planted(ANYWHERE[name], run)
    assert not snapshot.info["notices"]
    assert all(link["tid"] < 100 for link in snapshot.stalls()[0]["chain"])


def test_tasks_have_their_ids_to_their_end_and_outsiders_have_none_of_those(lookback):
    script = "alpha 300 & echo $!; wait; workload thread-pingpong 10 0 >/dev/null"
    snapshot = lookback.record("sh", "-c", script, under=INSIDE)
    samples = snapshot.samples("alpha")
    assert {each["pid"] for each in samples} == {int(snapshot.run.stdout)}
    assert spins(samples) == {"spin_alpha"} and any("main" in functions(s) for s in samples)
    switches = snapshot.switches()
    # A thread is reaped before its last switch.
    ended = [
        each for each in switches if each["fields"]["prev_state"] in "XZ" and each["tid"] < 100
    ]
    assert [each["comm"] for each in ended].count("alpha") == 1 and len(ended) >= 4
    ids = {each["tid"] for each in switches}
    assert max(ids) > ID_IS_OUTSIDE and not [each for each in ids if 100 <= each < ID_IS_OUTSIDE]


def test_what_needs_the_hosts_namespace_is_refused(lookback):
    done = lookback("run", "-e", "sched:sched_process_exit", "true", under=INSIDE, status=125)
    assert "need the host's pid namespace" in done.stderr
