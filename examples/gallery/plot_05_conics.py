"""
Every conic
===========

Two classes with covariances of their own can meet along any conic.
"""

import matplotlib.pyplot as plt
import numpy as np

import discrim

#: The second class's mean, and the variances of both. The first lies at the origin.
cases = [
    ([1, 0], [0.5, 0.5], [2, 2]),
    ([1, 1], [1, 0.3], [2.5, 2]),
    ([0, 2], [1, 1], [4, 1]),
    ([1.5, 0], [0.6, 2], [2, 0.6]),
    ([0, 0], [3, 0.6], [0.6, 3]),
    ([0, 0], [0.6, 1.5], [4, 1.5]),
]
figure, axes = plt.subplots(2, 3, figsize=(10, 6.8), layout="constrained")
for ax, (mean, first, second) in zip(axes.flat, cases, strict=True):
    model = discrim.from_gaussians([[0, 0], mean], [np.diag(first), np.diag(second)])
    discrim.plot(model, ax=ax, limits=[(-5, 5), (-5, 5)], legend=False)
    ax.set_title(discrim.boundary(model).name.capitalize())
    ax.label_outer()
plt.show()
