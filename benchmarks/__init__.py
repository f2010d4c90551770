"""Benchmarks. Each module runs by itself, as `python -m benchmarks.<name>`."""

import os

# Some machines set these for old builds of OpenBLAS, and they slow the peers. They stay where
# Numba is held to an older processor too.
if "NUMBA_CPU_NAME" not in os.environ:
    os.environ.pop("OPENBLAS_CORETYPE", None)
    os.environ.pop("OPENBLAS_L2_SIZE", None)

from discrim.backends import dispatch

# Warm calls are timed, so the kernels are loaded at once. `first_call` times a new process.
dispatch.LOADING_WORK = 0
