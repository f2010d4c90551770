"""
A shared covariance
===================

The boundary is still straight, and with equal priors it still passes halfway between the means.
But its normal is w = Σ⁻¹(μ₀ − μ₁), so it is no longer their bisector.
"""

import matplotlib.pyplot as plt

import discrim

model = discrim.from_gaussians([[0, 0], [4.5, 0.5]], [[2, 1.2], [1.2, 1.6]])
figure, axes = plt.subplots(1, 2, figsize=(11, 4), sharey=True, layout="constrained")
for ax, prior in zip(axes, [0.5, 0.95], strict=True):
    discrim.plot(model.with_priors([prior, 1 - prior]), ax=ax, guides=True, legend=prior == 0.5)
    ax.set_title(f"P₀ = {prior}")
plt.show()
