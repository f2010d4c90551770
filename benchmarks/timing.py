"""How everything here is timed, printed and saved."""

import json
import time
import timeit
import warnings
from pathlib import Path

RESULTS = Path(__file__).parent / "results"


def best_times(*calls, seconds=1.0, most=7):
    """The least time of each call. All get the same number of tries, which the slowest decides."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        firsts = [_tries(call, 1)[0] for call in calls]
        more = min(most - 1, int(seconds / max(0.005, *firsts)))
        return [
            min([first, *_tries(call, more, first)])
            for call, first in zip(calls, firsts, strict=True)
        ]


def best_time(call, seconds=1.0, most=7):
    """The least time of one call: over at most `most` tries, and fewer if they are slow."""
    return best_times(call, seconds=seconds, most=most)[0]


def _tries(call, count, known=None):
    """The times of some tries, after a pause in which idle BLAS and OpenMP threads stop spinning.

    Unless a time is `known`, a first call is not counted, as it may compile. Quick calls are
    repeated within each try.
    """
    _wait_for_idle_threads()
    if known is None:
        call()
    repeats = max(1, int(0.005 / known)) if known else 1
    return [timeit.timeit(call, number=repeats) / repeats for _ in range(count)]


def _wait_for_idle_threads():
    for _ in range(30):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.002:
            return


def save(name, results):
    """Keep a benchmark's results, from which `benchmarks.page` writes the manual's figures."""
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{name}.json").write_text(json.dumps(results, indent=1) + "\n", "utf-8")


def ratio(value):
    """A ratio, to two digits."""
    return f"{float(f'{value:.2g}'):g}×" if value >= 10 else f"{value:.1f}×"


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
