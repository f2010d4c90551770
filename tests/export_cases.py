"""Seeded models for the tests of export: every method, in varied shapes, with awkward names."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import discrim
from discrim.registry import METHODS

from support import blobs, quiet_fit

AWKWARD = [
    "it's",
    'say "no"',
    "*/ int x; /*",
    "-- '; DROP TABLE t; --",
    "two\nlines",
    "back\\",
    "??/",
    "</script><!--",
    "${x}`",
    "{0} %s :name ?",
    "größe 温度 🌿",
    "a\u2028b",
    "__proto__",
    "label",
    "discrim_x_1",
    "select",
]
COSTS = [[0, 1, 4], [2, 0, 1], [9, 3, 0]]


class Recipe(NamedTuple):
    method: str
    options: dict[str, Any] | None = None
    #: Rows of each class, features and classes. Drawn at random if not given.
    shape: tuple[int, int, int] | None = None
    #: What is done to the columns: "far", "categories", "gaps", "constant" or "skewed".
    columns: str = ""
    #: What is done to the fitted model.
    change: Any = None


RECIPES = {name: Recipe(name) for name, spec in METHODS.items() if spec.can_hold_out} | {
    "one feature": Recipe("qda", shape=(20, 1, 2)),
    "many classes": Recipe("lda", shape=(6, 3, 60)),
    "wide": Recipe("rda", {"pooling": 0.5, "shrinkage": 0.3}, (3, 14, 3)),
    "reduced rank": Recipe("lda", {"rank": 1}, (20, 4, 4)),
    "euclidean": Recipe(
        "lda", change=lambda m: discrim.from_templates(m.means, features=m.features)
    ),
    "manhattan": Recipe("minimum-distance", {"metric": "manhattan"}),
    "chebyshev": Recipe("minimum-distance", {"metric": "chebyshev"}),
    "cosine": Recipe("minimum-distance", {"metric": "cosine"}),
    "far linear": Recipe("lda", columns="far"),
    "far quadratic": Recipe("qda", columns="far"),
    "constant column": Recipe("qda", columns="constant"),
    "constant column in a kernel": Recipe("flexible", shape=(12, 2, 2), columns="constant"),
    "selected": Recipe("lda", {"select": True}, (30, 8, 2)),
    "none selected": Recipe("lda", {"select": {"enter": 1e-300}}, (20, 2, 2)),
    "categories": Recipe("auto", columns="categories"),
    "power": Recipe("qda", {"preprocess": "power"}, columns="skewed"),
    "power and categories": Recipe("lda", {"preprocess": "power"}, columns="categories"),
    "snv": Recipe("lda", {"preprocess": "snv"}, (20, 6, 2)),
    "flagged gaps": Recipe("auto", shape=(100, 3, 2), columns="gaps"),
    "filled gaps": Recipe("flexible", {"preprocess": "snv"}, (25, 4, 2), "gaps"),
    "components": Recipe("mixture", {"components": 3}, (30, 2, 2), "skewed"),
    "robust": Recipe("qda", {"robust": True}, (30, 2, 2)),
    "costs": Recipe("qda", {"costs": COSTS}, (20, 3, 3)),
    "zero prior": Recipe("lda", {"priors": [0, 0.3, 0.7]}, (20, 3, 3)),
    "calibrated, with new priors": Recipe(
        "qda", {"calibrate": True}, (40, 3, 3), "skewed", lambda m: m.with_priors([0.2, 0, 0.8])
    ),
}


class Case(NamedTuple):
    model: Any
    #: New rows, with some outliers, as a frame.
    frame: pl.DataFrame

    @property
    def columns(self):
        return [self.frame[name].to_list() for name in self.model.features]

    @property
    def limits(self):
        """The options of rejection that the model takes."""
        classifier = self.model.classifier
        if not classifier.has("distances"):
            return {}
        if classifier.distance_distribution is not None:
            return {"reject": 0.1}
        return {"max_distance": float(np.median(self.model.classify(self.frame).distance)) * 1.01}


@cache
def case(name):
    recipe, rng = RECIPES[name], np.random.default_rng(list(name.encode()))
    n, d, n_classes = recipe.shape or (20, rng.integers(2, 6), rng.integers(2, 5))
    X, y = blobs(2 * n, d, n_classes, rng.integers(1000), apart=1.0)
    X[-10:] *= np.geomspace(2, 30, 10)[:, None]
    X = np.exp(X.clip(-8, 8)) if recipe.columns == "skewed" else X
    X = X * 10 ** rng.uniform(-1, 1, d) + (1e9 if recipe.columns == "far" else 0)
    columns = list(X.T)
    if recipe.columns == "constant":
        columns.insert(1, np.ones(len(X)))
    if recipe.columns == "gaps":
        columns[0][rng.random(len(X)) < 0.05 + 0.5 * (y == 0)] = np.nan
    if recipe.columns == "categories":
        columns[1:1] = categorical_columns(y, rng)
    frame = pl.DataFrame(dict(zip(rng.permutation(AWKWARD).tolist(), columns, strict=False)))
    texts = [
        f"{text}{k // 16 or ''}" for k, text in enumerate(rng.permutation(AWKWARD).tolist() * 4)
    ]
    labels = np.array(texts)[y] if rng.random() < 0.7 else rng.choice([y, 2 * y - 1])
    # Each class gives its first n rows to the fit.
    is_training = np.array([np.count_nonzero(y[:i] == k) < n for i, k in enumerate(y)])
    model = quiet_fit(
        frame.filter(is_training), labels[is_training], recipe.method, **recipe.options or {}
    )
    return Case(recipe.change(model) if recipe.change else model, frame.tail(25))


def categorical_columns(y, rng):
    """Text with empty cells and, in the last rows, a level that training never sees. Booleans."""
    levels = [None, *AWKWARD[:6], "{}"]
    texts = [levels[code] for code in (y + rng.integers(0, 6, len(y))) % len(levels)]
    return [[*texts[:-3], *["unseen"] * 3], (rng.random(len(y)) < 0.3 + 0.4 * (y == 0)).tolist()]


def assert_agree(answers, model, frame, tolerance=1e-9, **limits):
    """The answers are the model's own. A row that it decides from some features may get none."""
    expected = model.classify(frame, **limits)
    has_probabilities = model.classifier.has("probabilities")
    posteriors = model.predict_proba(frame) if has_probabilities else None
    is_partial = model.classify(frame).status == "partial"
    assert len(answers) == len(frame)
    for i, (answer, status) in enumerate(zip(answers, expected.status, strict=True)):
        if status == "missing" or (is_partial[i] and answer.label is None):
            assert (answer.label, answer.probabilities, bool(answer.rejected)) == (
                None,
                None,
                False,
            )
            continue
        assert bool(answer.rejected) == (status == "rejected"), i
        # C has one code for every rejected row.
        assert answer.label == expected.label[i] or (answer.label is None and answer.rejected), i
        if not has_probabilities:
            assert answer.probabilities is None
            continue
        is_single = np.ndim(answer.probabilities) == 0
        wanted = expected.probability[i] if is_single else posteriors[i]
        np.testing.assert_allclose(answer.probabilities, wanted, rtol=0, atol=tolerance)
