import ctypes
import os
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

import foreign_root
from debian_packages import Unavailable
from guest import Guest
from guest_kernels import CHOICES, can_build_modules
from guest_module import prepare_for_stalls
from probing import Prober
from support import PINS, ROOT, Build, Lookback, cannot_run, needs, needs_recording

CLONE_NEWNS = 0x20000
# Unit tests that take a minute with sanitizers.
RACES = "test_ring", "test_killed_writer"
# How long a real-time thread may run without a break, unless its test is marked `alone`.
REAL_TIME_MAX_US = 30_000


def pytest_configure():
    # A shell starts background jobs with Ctrl-C ignored, which the tests' programs would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--builds", default="release,sanitized", help="folders under build/ to test")
    parser.addoption("--kernels", default=",".join(CHOICES), help="those of the guests")


def pytest_generate_tests(metafunc):
    for name in "build", "kernel":
        if name in metafunc.fixturenames:
            # pytest keeps a fixture only while its parameter is the very same object.
            values = list(map(sys.intern, metafunc.config.getoption(f"{name}s").split(",")))
            metafunc.parametrize(name, values, indirect=True, scope="session")


def fits_its_kernel(item):
    kernel = item.callspec.params.get("kernel") if hasattr(item, "callspec") else None
    if item.get_closest_marker("needs_module") and not can_build_modules(kernel):
        return False
    if kernel and kernel.startswith("arm64") and not item.get_closest_marker("on_arm64"):
        return False
    is_variant = kernel and (kernel == "rt" or kernel.endswith("-full"))
    if is_variant and item.get_closest_marker("any_preemption"):
        return any(kernel in mark.args for mark in item.iter_markers("routinely_on"))
    return all(kernel in mark.args for mark in item.iter_markers("only_on"))


def is_routine(item):
    """Whether it is among the tests for which CI has time."""
    case = item.callspec.params if hasattr(item, "callspec") else {}
    if item.get_closest_marker("other_version") or item.get_closest_marker("lengthy"):
        return False
    if item.get_closest_marker("guest"):
        return any(case["kernel"] in mark.args for mark in item.iter_markers("routinely_on"))
    if case.get("build") != "sanitized":
        return True
    records = {"lookback", "nothing_is_left", "browser"} & set(item.fixturenames)
    # Each recording, and each page in a browser, takes a second or more.
    is_cheap = not records or item.get_closest_marker("records_with_sanitizers")
    return is_cheap and not item.get_closest_marker("slow") and case.get("name") not in RACES


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    items[:] = filter(fits_its_kernel, items)
    for item in items:
        if is_routine(item):
            item.add_marker("routine")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """A real-time hog would stall the tests and guests that run beside it, so it gets SIGXCPU."""
    limit = resource.RLIM_INFINITY if item.get_closest_marker("alone") else REAL_TIME_MAX_US
    resource.setrlimit(resource.RLIMIT_RTTIME, (limit, resource.RLIM_INFINITY))


def pytest_unconfigure(config):
    stats = config.pluginmanager.get_plugin("terminalreporter").stats
    passed, failed, errors, skipped = (
        len(stats.get(kind, [])) for kind in ("passed", "failed", "error", "skipped")
    )
    print(
        f"{passed} passed, {failed + errors} failed" + (f", {skipped} skipped" if skipped else "")
    )


@pytest.fixture(scope="session")
def build(request):
    build = Build(request.param)
    if not build.lookback.exists():
        cannot_run(f"{build.lookback} is not built; scripts/test builds it")
    return build


@pytest.fixture
def work(request):
    """A folder that other users can enter, unlike pytest's own. It stays if the test fails."""
    path = Path(tempfile.mkdtemp(prefix="lookback-test."))
    path.chmod(0o755)
    failures = request.session.testsfailed
    yield path
    if request.session.testsfailed == failures:
        shutil.rmtree(path)
    else:
        print(f"its files are in {path}")


@pytest.fixture
def lookback(build, work):
    """For tests that record."""
    needs_recording()
    with Lookback(build, work) as driver:
        yield driver


@pytest.fixture
def prober(build, work):
    with Prober(build, work) as driver:
        yield driver


@pytest.fixture(scope="session")
def recorded(build, tmp_path_factory):
    """A snapshot with every kind of event, for tests that only read: a driver, and the path."""
    needs_recording()
    with Lookback(build, tmp_path_factory.mktemp("recorded")) as driver:
        script = "workload states; workload thread-pingpong 10000 0; alpha 100"
        yield driver, driver.record("sh", "-c", script).path


@pytest.fixture(scope="session")
def packages(tmp_path_factory):
    """The folder of all that scripts/package makes."""
    needs("dh")
    folder = tmp_path_factory.mktemp("packages")
    command = [ROOT / "scripts/package", "--from", Build("release").folder, "--out", folder]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return folder


@pytest.fixture(scope="module")
def browser():
    needs("chromium", "chromedriver")
    # Only here, since pytest also runs in emulated guests, where importing it takes seconds.
    from browser import start_browser

    with start_browser() as driver:
        yield driver


@pytest.fixture(scope="session")
def kernel(request):
    return request.param


@pytest.fixture(scope="session")
def boot(kernel, tmp_path_factory):
    def start(**options):
        try:
            if kernel.startswith("arm64"):
                foreign_root.build()
            return Guest(kernel, tmp_path_factory.mktemp("guest"), **options)
        except Unavailable as reason:
            cannot_run(str(reason))

    return start


@pytest.fixture(scope="session")
def boot_for_stalls(boot):
    @contextmanager
    def start(**options):
        with boot(**options) as guest:
            try:
                prepare_for_stalls(guest)
            except Unavailable as reason:
                cannot_run(str(reason))
            yield guest

    return start


@pytest.fixture(scope="session")
def stall_guest(boot_for_stalls):
    with boot_for_stalls() as guest:
        yield guest


@pytest.fixture(scope="session", autouse=True)
def private_pins():
    """Whatever a killed daemon has pinned ends with the tests."""
    if os.geteuid() == 0 and ctypes.CDLL(None).unshare(CLONE_NEWNS) == 0:
        subprocess.run(["mount", "--make-rprivate", "/"], check=True)
        subprocess.run(["mount", "-t", "bpf", "lookback-tests", PINS], check=True)


@pytest.fixture(scope="session", autouse=True)
def plain_environment():
    os.environ.pop("LOOKBACK_RUNTIME_DIR", None)
