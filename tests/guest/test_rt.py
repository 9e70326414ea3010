"""PREEMPT_RT runs soft interrupts, devices' handlers and most timers in tasks."""

from functools import partial

import pytest

from planted import ANYWHERE, IN_GUESTS, Planted, recording
from support import check_planted, record_in

pytestmark = [pytest.mark.guest, pytest.mark.only_on("rt"), pytest.mark.routinely_on("rt")]
LATE_TIMER = Planted(
    recording("late-timer"), "preempted", "victim ktimers/1", "culprit", "guilty_loop"
)


@pytest.fixture(scope="module")
def record(boot_for_stalls):
    # By the host's clock, each delay of QEMU is a pause, and those can outweigh a planted stall.
    with boot_for_stalls(counts_instructions=True) as guest:
        yield partial(record_in, guest)


def wakeups_of(snapshot, comm):
    events = snapshot.events("-e", "sched_waking")
    return {(e["comm"], e["fields"]["context"]) for e in events if e["fields"]["comm"] == comm}


def test_the_thread_that_runs_a_timer_is_not_blamed_for_the_wait(record):
    snapshot = check_planted(ANYWHERE["time-limit"], record)
    assert ("ktimers/0", "softirq") in wakeups_of(snapshot, "victim")
    assert not snapshot.info["notices"]


def test_a_timer_that_is_late_leads_to_what_held_up_the_timers_thread(record):
    check_planted(LATE_TIMER, record)


def test_a_timer_that_is_late_leads_to_who_kept_interrupts_off(record):
    check_planted(IN_GUESTS["irqoff"], record)


def test_a_task_that_runs_a_soft_interrupt_or_a_handler_is_only_a_bystander(record):
    # The loopback device delivers in its sender, and /out's device has a handler.
    script = (
        "lookback run --slow none --dir $out -- "
        "sh -c 'workload states; ls -R /out/.jobs >/dev/null'"
    )
    snapshot = record(script, "contexts")
    assert ("receiver", "softirq") in wakeups_of(snapshot, "receiver")
    assert "task" in {context for _, context in wakeups_of(snapshot, "sh")}
    by_handlers = {
        event["fields"]["context"]
        for event in snapshot.events("-e", "sched_waking")
        if event["comm"].startswith("irq/")
    }
    assert "hardirq" in by_handlers and "task" not in by_handlers
