import pytest
from hypothesis import HealthCheck, settings

from discrim.backends import dispatch, fallback

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")
# A test gets the same backend whichever tests ran before it.
dispatch.LOADING_WORK = 0


@pytest.fixture(params=["portable", "fused"])
def backend(request, monkeypatch):
    """Send host arrays and files of any size to one backend."""
    threshold = 0 if request.param == "fused" else float("inf")
    monkeypatch.setattr(dispatch, "FUSED_WORK", threshold)
    monkeypatch.setattr(dispatch, "FUSED_WORK_FOR_LABELS", threshold)
    monkeypatch.setattr(dispatch, "LOADING_WORK_OF_A_JOB", threshold)
    yield request.param
    # If a kernel had failed to compile, the portable engine would have passed the test for it.
    assert request.param == "portable" or fallback.failure is None


@pytest.fixture
def classical_rivals(monkeypatch):
    """Reports leave out their comparison with `flexible`, which takes most of their time."""
    monkeypatch.setattr("discrim.reporting.comparison._MOST_ROWS", 0)
