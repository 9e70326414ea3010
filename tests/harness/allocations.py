"""What tests/module/lookback_kmem.c does, as `lookback kmem` must show it."""

ACT = "/sys/module/lookback_kmem/parameters/act"
KNOWN = {
    "churn": dict(
        allocations=500, requested_bytes=50000, granted_bytes=64000, waste_bytes=14000, live=0
    )
    | dict(peak_bytes=1280),
    "leak": dict(allocations=7, live=7, live_requested_bytes=7000, live_bytes=7168, frees=0),
    "hand_over": dict(allocations=30, frees=30, remote_frees=12, live=0),
}


def module_sites(allocator):
    """The compiler may give a function's name a suffix."""
    sites = [row for row in allocator["sites"] if row["module"] == "lookback_kmem"]
    by_name = {row["function"].partition(".")[0]: row for row in sites}
    assert len(by_name) == len(sites)
    return by_name


def check_known(report):
    assert set(report["bounds"].values()) == {"exact"}
    sites = module_sites(report["slab"])
    for name, figures in KNOWN.items():
        assert {key: sites[name][key] for key in figures} == figures, name
    (cache,) = (row for row in report["slab"]["caches"] if row["name"] == "lookback_things")
    assert (cache["allocations"], cache["requested_bytes"]) == (30, 30 * 328)
    return sites
