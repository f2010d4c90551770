"""lda on a frame of 10 numeric and 10 categorical columns, beside a scikit-learn pipeline.

    python -m benchmarks.categories [ROWS]

The columns have 3 to 12 levels, and 2% of their cells are empty. In the last case 2% of the numeric
cells are missing too. The pipeline imputes, encodes one-hot and fits with its fastest solver.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import discrim
from benchmarks.timing import best_times, header, ratio, row, shown

NUMERIC, CATEGORICAL = [f"x{j}" for j in range(10)], [f"c{j}" for j in range(10)]


def mixed_frame(n, missing=0.0):
    """Rows of three classes, and their labels. `missing` is the share of NaN among the numbers."""
    rng = np.random.default_rng(0)
    y = rng.integers(0, 3, n)
    columns = {
        name: np.where(rng.random(n) < missing, np.nan, rng.normal(0.2 * y)) for name in NUMERIC
    }
    for n_levels, name in enumerate(CATEGORICAL, 3):
        levels = np.array([f"level {i}" for i in range(n_levels)] + [None])
        codes = (rng.integers(0, n_levels, n) + y * (rng.random(n) < 0.2)) % n_levels
        columns[name] = levels[np.where(rng.random(n) < 0.02, n_levels, codes)]
    return pd.DataFrame(columns), y


def pipeline():
    """What a user of scikit-learn writes."""
    encoder = OneHotEncoder(drop="first", sparse_output=False)
    columns = make_column_transformer((SimpleImputer(), NUMERIC), (encoder, CATEGORICAL))
    return make_pipeline(columns, LinearDiscriminantAnalysis(solver="lsqr"))


def main(n=1_000_000):
    frame, y = mixed_frame(int(n))
    cases = {
        "pandas, text": frame,
        "pandas, categorical": frame.astype(dict.fromkeys(CATEGORICAL, "category")),
        "Polars, text": pl.from_pandas(frame),
        "pandas, text, missing numbers": mixed_frame(int(n), 0.02)[0],
    }
    header("Frame", "Call", "discrim", "scikit-learn", "Ratio")
    for name, X in cases.items():
        fit = partial(discrim.fit, X, y, "lda", missing="use")
        model, peer = fit(), pipeline().fit(X, y)
        for call, ours, theirs in [
            ("fit", fit, partial(pipeline().fit, X, y)),
            ("predict", partial(model.predict, X), partial(peer.predict, X)),
        ]:
            times = best_times(ours, theirs)
            row(name, call, *map(shown, times), ratio(times[1] / times[0]))


if __name__ == "__main__":
    main(*sys.argv[1:])
