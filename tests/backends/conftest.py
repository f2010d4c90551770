import pytest

from discrim.backends import fallback


@pytest.fixture(autouse=True)
def kernels_must_compile(monkeypatch):
    """A kernel that does not compile would otherwise pass its tests on the portable backend."""
    yield
    monkeypatch.undo()
    assert fallback.failure is None
