"""Late replies that are no stalls. `scripts/soak --healthy 10` runs the same traffic for longer."""

import pytest

import healthy
import servers
from support import wait_for

pytestmark = [pytest.mark.alone, pytest.mark.slow]


def test_healthy_traffic_is_quiet_and_hides_no_stall(lookback):
    started, actions = healthy.all_traffic(lookback)
    polled = [started[name] for name in ("redis", "node", "go", "java", "python")]

    def have_held_replies():
        held = {each["port"]: each["held"] for each in daemon.top("request")["services"]}
        return all(held.get(server.port, 0) >= 5 for server in polled)

    with servers.repeating(*actions):
        daemon = lookback.daemon(*healthy.SHIPPED)
        wait_for(have_held_replies, "five long polls on each server")
        healthy.check_triggers(healthy.triggers(daemon))
        daemon.process.terminate()
        daemon.process.wait()
        daemon = lookback.daemon(*healthy.SHIPPED, "--cooldown", "0")
        wait_for(have_held_replies, "five more long polls on each server")
        for server, request in zip(
            polled, ["DEBUG SLEEP 0.3", "/compute", "/compute", "/sleep", "/lock"]
        ):
            with servers.timed() as times:
                server.ask(request)
            wait_for(
                lambda: any(
                    stall["port"] == server.port and stall["start_ns"] >= times[0] - 2e7
                    for stall in healthy.triggers(daemon)
                ),
                f"a snapshot of {server.name}'s stall",
            )
