"""The guests themselves: they run the kernels that they claim, and its complaints fail a test."""

import pytest

from guest import GuestFailed
from machine import Machine

pytestmark = [pytest.mark.guest, pytest.mark.any_preemption]
# A write to a frozen file system sleeps uninterruptibly, which the kernel reports after a second.
HANG_A_TASK = """
echo 1 >/proc/sys/kernel/hung_task_timeout_secs
load_ext4 loop; truncate -s 8M disk; mkfs.ext4 -q disk; mkdir mounted; mount -o loop disk mounted
fsfreeze -f mounted; touch mounted/file &
await 'dmesg | grep -q "task touch.* blocked"'; fsfreeze -u mounted
"""


@pytest.mark.routinely_on("6.1")
@pytest.mark.needs_module
def test_a_warning_of_the_kernel_fails_its_job_and_no_later_one(stall_guest):
    with pytest.raises(GuestFailed, match=r"complained:\n.*WARNING: .*guilty_warning"):
        stall_guest.run("echo 1 >/sys/module/lookback_stall/parameters/warn")
    assert stall_guest.check("echo fine") == "fine\n"


def test_a_hung_task_fails_its_job(boot):
    with pytest.raises(GuestFailed, match=r"complained:\n.*task touch.* blocked"):
        with boot() as guest:
            Machine(guest)(HANG_A_TASK)


def test_a_panic_fails_a_test_that_did_not_expect_it(boot):
    with pytest.raises(GuestFailed, match=r"complained:\n.*Kernel panic"):
        with boot(reboots=True) as guest:
            guest.restart("echo c >/proc/sysrq-trigger")
