"""The refusal by size respects the limits that Linux sets on a process."""

import subprocess
import sys

import numpy as np
import pytest

import discrim
from discrim.util import limits

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")

UNLIMITED = "9223372036854771712"
#: The text of /proc/self/cgroup, and files under /sys/fs/cgroup that allow 0.5 GB.
CGROUPS = {
    "version 2 container": ("0::/", {"memory.max": "500000000"}),
    "version 2, limit on a parent": (
        "0::/job/step",
        {"job/memory.max": "500000000", "job/step/memory.max": "max"},
    ),
    "version 1 container": (
        "5:cpu,cpuacct:/docker/a1\n4:memory:/docker/a1\n0::/",
        {"memory/memory.limit_in_bytes": "500000000"},
    ),
    "version 1 host": (
        "4:memory:/job",
        {
            "memory/memory.limit_in_bytes": UNLIMITED,
            "memory/job/memory.limit_in_bytes": "500000000",
        },
    ),
}


@pytest.mark.parametrize("layout", CGROUPS)
def test_a_control_group_limits_the_fit(layout, tmp_path, monkeypatch):
    memberships, files = CGROUPS[layout]
    for name, text in {"cgroup": memberships, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(limits, "_OWN_CGROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(limits, "_CGROUP_MOUNT", tmp_path)
    X = np.broadcast_to(np.arange(8000.0)[:, None], (8000, 6000))
    with pytest.raises(discrim.DataError, match="container or job is limited to 0.5 GB"):
        discrim.fit(X, np.arange(8000) % 2, "lda")
    assert not limits.has_room_for(3e8)
    limits.check_memory(4e8, "A job within the limit", "")


@pytest.mark.parametrize(("flag", "resource", "used"), [("v", "AS", "vms"), ("d", "DATA", "data")])
def test_ulimit_limits_the_fit(flag, resource, used):
    script = f"""
import numpy as np, psutil
from discrim import fit
X = np.broadcast_to(np.arange(20_000.0)[:, None], (20_000, 15_000))
process = psutil.Process()
limit = process.memory_info().{used} + 1_500_000_000
process.rlimit(psutil.RLIMIT_{resource}, (limit, limit))
fit(X, np.arange(20_000) % 2, "lda")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    last_line = done.stderr.splitlines()[-1]
    assert "DataError" in last_line
    assert f"`ulimit -{flag}` leaves" in last_line
