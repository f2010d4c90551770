"""
Boundaries of any shape
=======================

Three classes wind around each other, so no quadric parts them. Flexible discriminant analysis
follows the spirals with nothing to set.
"""

import matplotlib.pyplot as plt
import numpy as np

import discrim

rng = np.random.default_rng(0)
y = np.arange(600) % 3
radius = rng.uniform(0.15, 1, len(y))
angle = 5 * radius + 2 * np.pi * y / 3
X = radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
X += rng.normal(0, 0.08, X.shape)

figure, axes = plt.subplots(1, 2, figsize=(11, 5.2), layout="constrained")
for ax, method in zip(axes, ["qda", "flexible"], strict=True):
    error = 1 - discrim.cross_validate(X, y, method, folds=3).accuracy
    model = discrim.fit(X, y, method)
    discrim.plot(
        model, X, y, ax, limits=[(-1.2, 1.2)] * 2, means=False, ellipses=False, legend=False
    )
    ax.set_title(f"{method}: cross-validated error {error:.1%}")
plt.show()
