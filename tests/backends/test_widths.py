"""The kernels' tests at each vector width that this processor can run: `make test-widths`.

The width is fixed when Numba is imported, so each runs in a process of its own. The compiled
kernels are cached, and the processor's own width shares its cache with the other tests.
"""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

from discrim.backends.fused.simd import REGISTER_BYTES

pytestmark = pytest.mark.widths

#: The bytes of a register, and Numba's settings. LLVM reports no features on Apple Silicon, which
#: therefore takes the generic path.
TARGETS = {"generic": (16, {"NUMBA_CPU_NAME": "generic"})}
if platform.machine().lower() in ("x86_64", "amd64"):
    TARGETS["sse"] = 16, {"NUMBA_CPU_NAME": "nehalem", "NUMBA_CPU_FEATURES": "+sse4.2"}
if REGISTER_BYTES == 64:
    TARGETS["avx2"] = 32, {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
TARGETS[{16: "native", 32: "avx2", 64: "avx512"}[REGISTER_BYTES]] = REGISTER_BYTES, {}

RUN = """
import sys, pytest
from discrim.backends.fused.simd import REGISTER_BYTES
assert REGISTER_BYTES == int(sys.argv[1])
sys.exit(pytest.main(["-q", "-x", "-p", "no:cacheprovider", sys.argv[2]]))
"""


@pytest.mark.parametrize("target", TARGETS)
def test_kernels_at_a_vector_width(target):
    register_bytes, settings = TARGETS[target]
    tests = Path(__file__).with_name("test_kernels.py")
    result = subprocess.run(
        [sys.executable, "-c", RUN, str(register_bytes), str(tests)],
        env=os.environ | settings,
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[:3000]
