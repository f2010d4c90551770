"""What default fits claim, against what held-out rows show, on a folder of real data sets.

    python -m benchmarks.promises FOLDER --sets iris banking77

For `auto`: the error that its summary quotes, and the error that its probabilities lead one to
expect, beside the error that it makes. For `auto`, `lda` and `qda`: how many true members they
reject at a level of 1%. The folder may hold any of these:

    uci/NAME.csv.gz      `label`, and `fold`, as for benchmarks.accuracy
    tables/NAME.csv      `label`; NAME_train.csv is tested on NAME_test.csv
    studies/NAME.csv.gz  with the columns that STUDIES names
    wide/NAME.npz        `X`, `y` and `split`
    rasters/NAME/        scene.tif, and training.geojson with `class`
"""

import argparse
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import discrim
from benchmarks.timing import header, row

LEVEL, METHODS, N_FOLDS = 0.01, ("auto", "lda", "qda"), 4
#: Each study's label, and its column of groups.
STUDIES = {
    "credit": ("Status", None),
    "fruit": ("cultivar", None),
    "lending": ("Class", None),
    "mayonnaise": ("oil.type", "sample"),
    "pbcseq": ("trt", "id"),
}


class Data(NamedTuple):
    """Rows, and the fold in which each is tested. Those of fold -1 only train."""

    X: Any
    y: np.ndarray
    folds: np.ndarray
    groups: np.ndarray | None = None


def with_random_folds(X, y, groups=None):
    units = np.arange(len(y)) if groups is None else np.unique(groups, return_inverse=True)[1]
    folds = np.random.default_rng(0).permutation(units.max() + 1) % N_FOLDS
    return Data(X, y, folds[units], groups)


def read_csv(path):
    return pl.read_csv(path, infer_schema_length=None, null_values="NA")


def read(name, path):
    """One data set, of the kind that its folder says."""
    if path.is_dir():
        areas = discrim.read_areas(path / "scene.tif", path / "training.geojson", label="class")
        return with_random_folds(*map(np.asarray, (*areas, areas.groups)))
    if path.suffix == ".npz":
        with np.load(path) as file:
            return Data(file["X"], file["y"], np.where(file["split"] == "train", -1, 0))
    table = read_csv(path)
    if "_train" in path.name:
        test = read_csv(path.with_name(path.name.replace("_train", "_test")))
        parts = table.with_columns(fold=-1), test.with_columns(fold=0)
        table = pl.concat(parts, how="vertical_relaxed")
    label, group = STUDIES.get(name, ("label", None))
    X, y = table.drop(label, group or "fold", strict=False), table[label].to_numpy()
    if "fold" in table.columns:
        return Data(X, y, table["fold"].to_numpy())
    return with_random_folds(X, y, group and table[group].to_numpy())


def find(folder):
    patterns = ("uci/*.gz", "tables/*.csv", "studies/*.gz", "wide/*.npz")
    paths = [path for pattern in patterns for path in sorted(folder.glob(pattern))]
    paths += [path.parent for path in sorted(folder.glob("rasters/*/training.geojson"))]
    named = {path.name.partition(".")[0].removesuffix("_train"): path for path in paths}
    return {name: path for name, path in named.items() if not name.endswith("_test")}


def measure(data, n_folds):
    """The number of test rows, and the means over them of each claim and outcome."""
    totals, n_tested = np.zeros(3 + len(METHODS)), 0
    for fold in np.unique(data.folds[data.folds >= 0])[:n_folds]:
        train, test = np.flatnonzero(data.folds != fold), np.flatnonzero(data.folds == fold)
        groups = None if data.groups is None else data.groups[train]
        models = [
            discrim.fit(data.X[train], data.y[train], method, groups=groups, missing="use")
            for method in METHODS
        ]
        decisions = [model.classify(data.X[test], reject=LEVEL) for model in models]
        claim, labels = models[0].info.held_out_error, models[0].predict(data.X[test])
        totals += len(test) * np.array(
            [
                claim.error if claim else np.nan,
                1 - np.nanmean(decisions[0].probability),
                np.mean(labels != data.y[test]),
                *(np.mean(found.status == "rejected") for found in decisions),
            ]
        )
        n_tested += len(test)
    return n_tested, totals / n_tested


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+", help="names without extension; default: all")
    parser.add_argument("--folds", type=int, help="only the first N folds")
    arguments = parser.parse_args()
    paths = find(arguments.folder)
    if not paths or set(arguments.sets or ()) - set(paths):
        parser.error(f"the sets of {arguments.folder} are: {', '.join(paths) or 'none'}")
    warnings.simplefilter("ignore")
    rejected = (f"{method} rejects" for method in METHODS)
    header("Set", "Test rows", "Claimed error", "1 − confidence", "Measured error", *rejected)
    for name in arguments.sets or paths:
        n_tested, rates = measure(read(name, paths[name]), arguments.folds)
        row(name, f"{n_tested:,}", *("none" if np.isnan(rate) else f"{rate:.1%}" for rate in rates))


if __name__ == "__main__":
    main()
