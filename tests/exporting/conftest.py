import os
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import pytest

from runtimes import run, run_c, run_javascript, run_onnx, run_sql, run_sqlite

TARGETS = ["onnx", "c", "javascript", "sqlite", "duckdb", "postgres"]


@pytest.fixture(scope="session")
def duckdb():
    import duckdb

    with duckdb.connect(config={"threads": 1}) as connection:
        yield connection


@pytest.fixture(scope="session")
def postgres():
    """A connection to a server of our own, which listens only on a socket in a private folder."""
    # Debian keeps the server's programs off the path.
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not (initdb := shutil.which("initdb") or (debian and debian[-1])):
        pytest.skip("the PostgreSQL server is not installed")
    if os.name != "posix":
        pytest.skip("the private PostgreSQL socket needs POSIX")
    import psycopg

    with tempfile.TemporaryDirectory(prefix="discrim-") as folder:
        # The server refuses to run as root.
        user = "nobody" if os.geteuid() == 0 else None
        if user:
            shutil.chown(folder, user)
        call = partial(run, user=user, cwd=folder, stdin=subprocess.DEVNULL)
        call(initdb, "-D", "data", "-U", "tester", "-A", "trust", "-E", "UTF8", "--locale=C", "-N")
        control = partial(call, Path(initdb).with_name("pg_ctl"), "-D", "data", "-w")
        control("-l", "log", "-o", f"-F -k {folder} -p 5432 -c listen_addresses=''", "start")
        try:
            address = {"host": folder, "port": 5432, "user": "tester", "dbname": "postgres"}
            with psycopg.connect(**address, autocommit=True) as connection:
                yield connection
        finally:
            control("-m", "immediate", "stop")


@pytest.fixture(scope="session", params=TARGETS)
def target(request):
    """A function that exports a model and runs it, in float64, as tests/runtimes.py describes."""
    if request.param in ("duckdb", "postgres"):
        return partial(run_sql, request.getfixturevalue(request.param), request.param)
    return {
        "onnx": partial(run_onnx, dtype="float64"),
        "c": run_c,
        "javascript": run_javascript,
        "sqlite": run_sqlite,
    }[request.param]
