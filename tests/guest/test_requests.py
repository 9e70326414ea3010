"""Other programs time requests before Linux 6.3, and on later kernels they can be preempted."""

import json

import pytest

import exchanges
from support import Snapshot

pytestmark = [pytest.mark.guest, pytest.mark.on_arm64]

# Guests lack cmpxchg16b. New kernels then allocate for BPF only from caches that they check.
RECORDS_FOR_SOCKETS = "slab_debug=F,kmalloc-*"


@pytest.mark.routinely_on("6.1")
def test_every_way_of_using_sockets_is_timed(boot):
    program = f"python3 -B /src/tests/harness/exchanges.py {' '.join(exchanges.WAYS)}"
    with boot(append=RECORDS_FOR_SOCKETS) as guest:
        options = "--dir /out/ways --slow request=290ms --cooldown 1h -F 0"
        told = json.loads(guest.check(f"lookback run {options} -- {program}"))
    snapshots = [Snapshot(path) for path in sorted(guest.out.glob("ways/*.lbk"))]
    # Here a trial snapshot is often still being explained when the next one is taken.
    ends = [snapshot.info["end_ns"] for snapshot in snapshots]
    assert ends == sorted(ends)
    for name in exchanges.WAYS:
        exchanges.check(name, told[name], snapshots[-1])


def test_a_request_is_counted_as_missed_if_the_kernel_has_no_record_for_its_socket(boot):
    program = "python3 -B /src/tests/harness/exchanges.py blocking unix"
    with boot() as guest:
        guest.check(f"lookback run --dir /out/ways --slow none -F 0 -- {program}")
    profile = Snapshot(max(guest.out.glob("ways/*.lbk"))).profile("request")
    assert profile["count"] + profile["missed"] == 2 * (exchanges.QUICK + 1)


@pytest.mark.routinely_on("6.12-full")
def test_a_client_that_overtakes_the_servers_send_changes_no_count(boot):
    script = "import exchanges; exchanges.overtake()"
    program = f"env PYTHONPATH=/src/tests/harness python3 -Bc '{script}'"
    with boot(append=RECORDS_FOR_SOCKETS) as guest:
        guest.check(f"lookback run --dir /out/ways --slow none -F 0 -- {program}")
    services = Snapshot(max(guest.out.glob("ways/*.lbk"))).profile("request")["services"]
    counts = {service["process"][:12]: service["count"] for service in services}
    # A server that splices is known only from its first send, by when that request is over.
    assert counts == {"serve_and_li": exchanges.QUICK, "serve_splice": exchanges.QUICK - 1}
