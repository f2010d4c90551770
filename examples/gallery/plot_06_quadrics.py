"""
From a quadric to its Gaussians
===============================

Every quadric xᵀWx + wᵀx + w₀ = 0 is the Bayes boundary of two Gaussians.
"""

import matplotlib.pyplot as plt
import numpy as np

import discrim

#: The diagonal of W, then w and w₀.
quadrics = [([1, 3, 2], [0, 0, 0], -3), ([1, -1, 0], [0, 0, 2.5], 0), ([2, 2, -1], [0, 0, 0], -1.5)]
figure, axes = plt.subplots(
    1, 3, figsize=(12, 4.6), subplot_kw={"projection": "3d"}, layout="constrained"
)
for ax, (squares, w, w0) in zip(axes, quadrics, strict=True):
    model = discrim.from_boundary(np.diag(squares), w, w0)
    discrim.plot(model, ax=ax, limits=[(-2, 2)] * 3, ellipses=False, legend=False)
    ax.set_title(discrim.boundary(model).name.capitalize())
plt.show()
