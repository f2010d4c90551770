"""A pytest plugin. With --strict-skips, a test that skips for a reason not listed here fails.

Otherwise a package that failed to install would silently turn its tests off.
"""

import re
import sys

import pytest

#: Patterns for what a machine that runs the whole suite may still lack.
EXPECTED = [
    "is not beside this checkout",  # Data that is not ours to distribute.
    "there is no GPU",
    "could not import 'cupy'",
    "GDAL's programs are not installed",
]
if sys.platform != "linux":
    EXPECTED += ["needs Linux", "POSIX", "needs fork", "could not import 'resource'"]


def pytest_addoption(parser):
    parser.addoption(
        "--strict-skips", action="store_true", help="fail on a skip that tests/skips.py lacks"
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _checked((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _checked((yield), collector.config)


def _checked(report, config):
    if report.skipped and config.getoption("strict_skips") and isinstance(report.longrepr, tuple):
        reason = report.longrepr[2]
        if not any(re.search(pattern, reason) for pattern in EXPECTED):
            report.outcome = "failed"
            report.longrepr = f"tests/skips.py does not expect this skip. {reason}"
    return report
