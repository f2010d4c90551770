"""Error, log loss and CPU time on a folder of raw tables, beside the figures of other libraries.

    python -m benchmarks.accuracy FOLDER --methods auto flexible --tables car ecoli

A table is NAME.csv or NAME.csv.gz, with its class in `label`. For each value of `fold` from 0, the
rows of that fold are predicted by a fit to all the others. Rows of fold -1 only train. An optional
peers.csv has the columns table, peer, error, log_loss and cpu_seconds.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import discrim
from benchmarks.timing import header, row

LEAST_PROBABILITY = 1e-6
FORMATS = {"error": "{:.2%}", "log_loss": "{:.3f}", "cpu_seconds": "{:.2f}"}


def evaluate(table, method, n_folds=None):
    """The error and log loss of all test rows, and the mean CPU time of a fit and its answers."""
    X, y, folds = table.drop("label", "fold"), table["label"].to_numpy(), table["fold"].to_numpy()
    wrong, losses, seconds = [], [], []
    for fold in np.unique(folds[folds >= 0])[:n_folds]:
        test = folds == fold
        X_train, X_test = X.filter(~test), X.filter(test)
        start = time.process_time()
        model = discrim.fit(X_train, y[~test], method)
        posteriors = model.predict_proba(X_test)
        seconds.append(time.process_time() - start)
        own = np.sum(posteriors, axis=1, where=y[test, None] == model.classes)
        wrong.extend(model.predict(X_test) != y[test])
        losses.extend(-np.log(np.maximum(own, LEAST_PROBABILITY)))
    return {"error": np.mean(wrong), "log_loss": np.mean(losses), "cpu_seconds": np.mean(seconds)}


def measure(paths, methods, n_folds):
    """One row for each table and method."""
    results = []
    for name, path in paths.items():
        table = pl.read_csv(path, infer_schema_length=None)
        results += [
            {"table": name, "peer": f"discrim {method}", **evaluate(table, method, n_folds)}
            for method in methods
        ]
    return pl.DataFrame(results)


def show(results):
    """A table for each measure, with a column for each method and peer."""
    for name, style in FORMATS.items():
        wide = results.pivot("peer", index="table", values=name)
        header(name, *wide.columns[1:])
        means = wide.drop("table").fill_null(np.nan).mean().row(0)
        for table, *values in [*wide.rows(), ("mean", *means)]:
            row(table, *("" if value is None else style.format(value) for value in values))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--methods", nargs="+", default=["auto", "flexible"])
    parser.add_argument("--tables", nargs="+", help="names without extension; default: all")
    parser.add_argument("--folds", type=int, help="only the first N folds, unlike the peers")
    arguments = parser.parse_args()
    paths = {path.name.partition(".csv")[0]: path for path in arguments.folder.glob("*.csv*")}
    peers = paths.pop("peers", None)
    names = arguments.tables or sorted(paths)
    if not names or set(names) - set(paths):
        parser.error(f"the tables of {arguments.folder} are: {', '.join(sorted(paths)) or 'none'}")
    warnings.simplefilter("ignore")
    results = measure({name: paths[name] for name in names}, arguments.methods, arguments.folds)
    if peers:
        theirs = pl.read_csv(peers).filter(pl.col("table").is_in(names))
        results = pl.concat([results, theirs.select(results.columns)], how="vertical_relaxed")
    show(results)


if __name__ == "__main__":
    main()
