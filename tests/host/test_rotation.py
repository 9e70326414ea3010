"""Rotation and hooks."""

import json
import os
import shutil
import time

from support import AS_NOBODY, Build, is_running, wait_for


def test_keep_leaves_the_newest(lookback):
    daemon = lookback.daemon("--keep", 3)
    paths = [daemon.snapshot().path for _ in range(6)]
    assert len(set(paths)) == 6 and daemon.stored() == paths[3:]


def test_a_service_that_is_not_root_keeps_all_its_stalls_while_there_is_room(lookback):
    service = shutil.copy(Build("release").tests / "planted", lookback.work)
    daemon = lookback.daemon("--keep", 50, "--cooldown", 0, "--after", 0, "--slow", "span=1us")
    paths = []
    for _ in range(30):
        runtime = f"LOOKBACK_RUNTIME_DIR={daemon.runtime}"
        lookback.execute(*AS_NOBODY, "env", runtime, service, "storm", 1)
        paths.append(daemon.next_snapshot().path)
        wait_for(lambda: not daemon.status()["snapshots"]["pending"])
    assert daemon.stored() == paths and all(path.stem.endswith("-uid65534") for path in paths)


def test_a_file_that_a_hook_still_needs_costs_no_other_pool_a_file(lookback):
    daemon = lookback.daemon("--keep", 4, "--hook", "until [ -e go ]; do sleep 0.05; done")
    ours = [daemon.snapshot().path]
    theirs = [daemon.dir / f"lookback-00000{n}-20200101T000000Z-uid7.lbk" for n in (2, 3)]
    for path in theirs:
        shutil.copy(ours[0], path)
    ours += [daemon.snapshot().path for _ in range(3)]
    assert daemon.stored() == sorted(ours + theirs)
    (lookback.work / "go").touch()
    wait_for(lambda: daemon.stored() == theirs + ours[-2:])


def test_keep_size_leaves_what_fits_and_always_the_newest(lookback):
    daemon = lookback.daemon("--keep-size", "100 KiB", "-F", 0)
    sizes = {}
    while sum(sizes.values()) < 200 * 1024:
        path = daemon.snapshot().path
        sizes[path] = path.stat().st_size
    kept = daemon.stored()
    assert kept == list(sizes)[-len(kept) :]
    assert sum(map(sizes.get, kept)) <= 100 * 1024 < sum(list(sizes.values())[-len(kept) - 1 :])
    lookback.execute("workload", "pingpong", 100000, 0)
    large = daemon.snapshot().path
    assert large.stat().st_size > 100 * 1024 and daemon.stored() == [large]


def test_keep_age_removes_the_old_with_each_snapshot(lookback):
    daemon = lookback.daemon("--keep-age", "2 days")
    old, recent = daemon.snapshot().path, daemon.snapshot().path
    for path, hours in (old, 49), (recent, 47):
        os.utime(path, (time.time() - hours * 3600,) * 2)
    newest = daemon.snapshot().path
    assert daemon.stored() == [recent, newest]


def test_keep_age_needs_no_new_snapshot(lookback):
    daemon = lookback.daemon("--keep-age", "0.5s")
    daemon.snapshot()
    wait_for(lambda: not daemon.stored())


def test_the_order_survives_a_clock_that_was_ahead(lookback):
    daemon = lookback.daemon("--keep", 2)
    first = daemon.snapshot().path
    first = first.rename(first.with_name("lookback-000001-20991231T000000Z.lbk"))
    os.utime(first, (4102358400,) * 2)
    later = [daemon.snapshot().path for _ in range(2)]
    assert daemon.stored() == later


def test_only_our_own_files_are_touched(lookback):
    daemon = lookback.daemon("--keep", 1)
    ours = daemon.snapshot().path

    def like_ours(number):
        return daemon.dir / f"lookback-00000{number}-20200101T000000Z.lbk"

    for name in "incident.lbk", ours.name + ".bak", "copy-of-" + ours.name, like_ours(2):
        shutil.copy(ours, daemon.dir / name)
    os.chown(like_ours(2), 65534, 65534)
    like_ours(3).write_text("not a snapshot")
    like_ours(4).symlink_to("incident.lbk")
    like_ours(5).mkdir()
    os.mkfifo(like_ours(6))
    others = set(daemon.dir.iterdir()) - {ours}
    newest = daemon.snapshot().path
    assert set(daemon.dir.iterdir()) == others | {newest}


def test_a_hook_gets_the_path_and_the_reason_as_text(lookback):
    folder, reason = "odd '\"$(touch pwned) folder", "$(touch pwned); `touch pwned`"
    daemon = lookback.daemon(
        "--dir",
        folder,
        "--hook",
        'printf "%s|%s\\n" "$LOOKBACK_SNAPSHOT" "$LOOKBACK_REASON" >>log; echo said',
    )
    path = daemon.snapshot("--reason", reason).path
    wait_for((lookback.work / "log").exists)
    assert "said" in daemon.stop()
    assert (lookback.work / "log").read_text().splitlines() == [
        f"{path}|{reason}",
        f"{daemon.stored()[1]}|stopped",
    ]
    assert not (lookback.work / "pwned").exists()


def test_a_hook_that_hangs_is_killed_with_its_children(lookback):
    done = lookback(
        "run",
        "--hook-timeout",
        "0.5s",
        "--hook",
        "trap '' TERM; sleep 1000 & echo $! >pid; wait",
        "true",
    )
    assert "was killed after 500 ms" in done.stderr
    wait_for(lambda: not is_running(int((lookback.work / "pid").read_text())))


def test_a_hook_that_fails_is_reported(lookback):
    assert "exited with status 3" in lookback("run", "--hook", "exit 3", "true").stderr


def test_slow_hooks_stall_no_snapshot_and_keep_their_files(lookback):
    daemon = lookback.daemon(
        "--keep",
        1,
        "--hook",
        "echo >>started; until [ -e go ]; do sleep 0.05; "
        'done; lookback info "$LOOKBACK_SNAPSHOT" >/dev/null',
    )
    (lookback.work / "started").touch()
    paths = []
    for count in range(1, 4):
        paths.append(daemon.snapshot().path)
        wait_for(lambda: len((lookback.work / "started").read_text()) == count)
    assert daemon.status()["hooks"] == {"failed": 0, "pending": 3} and daemon.stored() == paths
    (lookback.work / "go").touch()
    wait_for(lambda: daemon.status()["hooks"] == {"failed": 0, "pending": 0})
    wait_for(lambda: daemon.stored() == paths[-1:])


def test_a_burst_is_numbered_in_order_and_every_hook_gets_its_file(lookback):
    hook = 'until [ -e go ]; do sleep 0.05; done; cp "$LOOKBACK_SNAPSHOT" archive'
    (lookback.work / "archive").mkdir()
    daemon = lookback.daemon("--keep", 2, "--hook", hook)
    clients = [
        lookback.start("lookback", "snapshot", "--runtime-dir", daemon.runtime) for _ in range(12)
    ]
    assert all(client.wait() == 0 for client in clients)
    (lookback.work / "go").touch()
    assert "warning" not in daemon.stop()
    archived = [
        entry["path"]
        for entry in json.loads(lookback("list", "--json", "archive").stdout)["snapshots"]
    ]
    assert len(archived) == 13 and archived == sorted(archived) and len(daemon.stored()) == 2


def test_what_a_hook_leaves_in_the_background_has_the_time_limit_too(lookback):
    done = lookback("run", "--hook-timeout", "0.3s", "--hook", "sleep 1000 & echo $! >pid", "true")
    assert "was killed" in done.stderr and not is_running(int((lookback.work / "pid").read_text()))


def test_a_hook_that_fills_the_recorders_output_stalls_nothing(lookback):
    # Nobody reads the daemon's standard error here.
    daemon = lookback.daemon("--hook-timeout", "0.2s", "--hook", "yes")
    for count in 1, 2:
        daemon.snapshot()
        wait_for(lambda: daemon.status()["hooks"]["failed"] == count)
    assert daemon.ask("stop").stdout
