"""Write loans.csv, a small synthetic table as it might come from a spreadsheet, beside this script.

Nothing here was observed. The outcome is drawn first, and each column is then drawn from a made-up
distribution for that outcome. There is an identifier, a date, categories, empty cells and remarks.
"""

from pathlib import Path

import numpy as np
import polars as pl

N = 400
#: Each category's levels, and their probabilities for repaid and for defaulted loans.
CATEGORIES = {
    "housing": (["owns", "rents", "with family"], [0.6, 0.3, 0.1], [0.25, 0.55, 0.2]),
    "employment": (
        ["permanent", "temporary", "self-employed", None],
        [0.65, 0.12, 0.18, 0.05],
        [0.25, 0.4, 0.2, 0.15],
    ),
    "past_arrears": (["no", "yes"], [0.92, 0.08], [0.55, 0.45]),
}
REMARKS = ["called back twice", "papers came late", "second application", "moved in spring"]

rng = np.random.default_rng(0)
defaulted = rng.random(N) < 0.3


def category(levels: list[str | None], if_repaid: list[float], if_defaulted: list[float]) -> list:
    """One level for each loan."""
    draws = (rng.choice(len(levels), p=if_defaulted if bad else if_repaid) for bad in defaulted)
    return [levels[draw] for draw in draws]


def with_gaps(values: np.ndarray, probability: float | np.ndarray) -> pl.Series:
    """Whole numbers, of which some are missing."""
    gaps = np.flatnonzero(rng.random(N) < probability)
    return pl.Series(np.rint(values).astype(int)).scatter(gaps, None)


income = np.round(rng.normal(3400 - 700 * defaulted, 750).clip(900), -1)
loans = pl.DataFrame(
    {
        "application": [f"L-{number:04}" for number in range(1, N + 1)],
        "date": np.datetime64("2024-01-02") + np.sort(rng.integers(360, size=N)),
        "age": with_gaps(rng.normal(43 - 6 * defaulted, 10).clip(19), 0.02),
        "income": with_gaps(income, np.where(defaulted, 0.2, 0.06)),
        "amount": with_gaps(np.round(rng.normal(9000 + 2500 * defaulted, 3000).clip(1000), -2), 0),
        **{name: category(*details) for name, details in CATEGORIES.items()},
        "remarks": [rng.choice(REMARKS).item() if rng.random() < 0.04 else None for _ in range(N)],
        "outcome": np.where(defaulted, "defaulted", "repaid"),
    }
)
loans.write_csv(Path(__file__).with_name("loans.csv"))
