"""What caching a whole kernel's probes costs."""

import json
import subprocess
import time
from pathlib import Path
from statistics import median
from typing import Iterator

from figures import Figure, interleave, ratio
from guest_kernels import prepare, prepare_debuginfo
from tracers import LOOKBACK, timed


def probes(work: Path) -> Iterator[Figure]:
    """caching the probes of Debian's cloud kernel"""
    vmlinux = prepare_debuginfo(prepare("cloud")) / "vmlinux"
    stores = (work / f"store-{number}" for number in range(1000))

    def probe(command: str, *words: str | Path) -> str:
        line = [LOOKBACK, "probe", command, "--cache-dir", work / "store", *words]
        return subprocess.run(
            list(map(str, line)), capture_output=True, text=True, check=True
        ).stdout

    report = json.loads(probe("cache", "--json", vmlinux))
    runs = interleave(
        7,
        {
            "lookback": lambda: timed(
                LOOKBACK, "probe", "cache", "--cache-dir", next(stores), vmlinux
            ),
            "perf": lambda: timed(
                "perf",
                "--buildid-dir",
                next(stores),
                "probe",
                "-k",
                vmlinux,
                "--no-inlines",
                "-D",
                "vfs_* $params",
            ),
        },
    )
    seconds = {name: [each[0] for each in results] for name, results in runs.items()}
    yield Figure(
        "A whole kernel, to perf's time for vfs_*",
        *ratio(seconds["lookback"], seconds["perf"]),
        f"{median(seconds['lookback']):.2f} s against {median(seconds['perf']):.2f}",
        at_most=2,
    )
    yield Figure("Its memory, MB", max(each[1] for each in runs["lookback"]), None, "", at_most=500)
    cached, skipped = report["functions"], len(report["skipped"])
    yield Figure(
        "Functions cached, %",
        100 * cached / (cached + skipped),
        None,
        f"{cached:,}, and {skipped} skipped; {report['unavailable']:,} of"
        f" {report['arguments']:,} arguments are unavailable",
        at_least=99,
    )
    probe("archive", "-o", work / "archive")
    yield Figure("The archive, MB", (work / "archive").stat().st_size / 1e6, None, "", at_most=1)

    def query_ms() -> float:
        start = time.perf_counter()
        assert "filename=" in probe("query", f"{report['build_id']}:do_sys_openat2")
        return 1e3 * (time.perf_counter() - start)

    times = [query_ms() for _ in range(51)]
    yield Figure("A query, ms", median(times), None, f"the slowest {max(times):.1f}", at_most=20)
