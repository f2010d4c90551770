"""
A line and its normal
=====================

The line through x₀ = (1, 1) with normal w = (2, 1) is wᵀ(x − x₀) = 0. It is the boundary between
two spherical classes whose means differ by w and have x₀ between them.
"""

import matplotlib.pyplot as plt

import discrim

model = discrim.from_gaussians([[2, 1.5], [0, 0.5]], 1)
ax = discrim.plot(model, guides="normal", means=False, ellipses=False, limits=[(-4, 6), (-3, 5)])
ax.set_title(f"${discrim.boundary(model).latex()}$")
plt.show()
