"""
Classes made of clusters
========================

Each class has three clusters, as a land cover has several shades. One Gaussian for each class
misses them. A mixture finds their number by cross-validation, and is still a density.
"""

import matplotlib.pyplot as plt
import numpy as np

import discrim

rng = np.random.default_rng(0)
cluster = np.arange(900) % 9
centers = 4.5 * np.column_stack([cluster % 3, cluster // 3])
shapes = np.eye(2) + 0.25 * rng.normal(size=(9, 2, 2))
X = centers + np.einsum("ni,nij->nj", rng.normal(0, 0.85, (900, 2)), shapes[cluster])
y = (cluster + cluster // 3) % 3

figure, axes = plt.subplots(1, 2, figsize=(11, 5.2), layout="constrained")
for ax, method in zip(axes, ["qda", "mixture"], strict=True):
    error = 1 - discrim.cross_validate(X, y, method, folds=3).accuracy
    discrim.plot(discrim.fit(X, y, method), X, y, ax, means=False, legend=False)
    ax.set_title(f"{method}: cross-validated error {error:.1%}")
plt.show()
