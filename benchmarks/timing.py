"""How everything here is timed and printed."""

import time
import timeit
import warnings


def best_time(call, seconds=1.0, most=7):
    """The least time of one call: over at most `most` tries, and fewer if they are slow.

    A first call, which may compile, is not counted. Quick calls are repeated within each try.
    Each side starts after a pause, because idle BLAS and OpenMP threads spin for a while.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        _wait_for_idle_threads()
        call()
        times = [_timed(call, 1)]
        repeats = max(1, int(0.005 / times[0]))
        while len(times) < most and sum(times) * repeats < seconds:
            times.append(_timed(call, repeats))
    return min(times)


def _wait_for_idle_threads():
    for _ in range(30):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.002:
            return


def _timed(call, repeats):
    return timeit.timeit(call, number=repeats) / repeats


def shown(seconds):
    """A time, to three digits, that a narrow column cannot part from its unit."""
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= 0.9995 * size:
            return f"{seconds / size:.3g}\N{NO-BREAK SPACE}{unit}"
    return f"{seconds * 1e6:.3g}\N{NO-BREAK SPACE}µs"


def row(*cells):
    """Print a row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells):
    """Start a Markdown table."""
    print()
    row(*cells)
    row(*["---"] * len(cells))
