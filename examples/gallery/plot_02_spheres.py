"""
Spherical classes in one, two and three dimensions
==================================================

Where Σ = σ²I, the boundary is a point, a line or a plane at right angles to the line of means.
"""

import matplotlib.pyplot as plt
import numpy as np

import discrim

means = np.array([[0, 0, 0], [3.6, 2.4, 1.2]])
figure = plt.figure(figsize=(12, 3.9), layout="constrained")
for d in (1, 2, 3):
    model = discrim.from_gaussians(means[:, :d], 1)
    ax = figure.add_subplot(1, 3, d, projection="3d" if d == 3 else None)
    discrim.plot(model, ax=ax, guides=["means"] * (d == 2), legend=d == 1)
    ax.set_title(f"A {discrim.boundary(model).name}")
ax.view_init(elev=22, azim=-72)
plt.show()
