"""
The Bayes line beside GaussianNB
================================

Two classes share Σ = [[2, 1], [1, 2]], and their Bayes boundary is the vertical line x₁ = 4.
Naive Bayes ignores the correlation, so its boundary follows the bisector instead.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.naive_bayes import GaussianNB

import discrim

truth = discrim.from_gaussians([[2, 3], [6, 5]], [[2, 1], [1, 2]], classes=[1, 2])
X, y = truth.sample([200, 200], seed=0)
fitted = GaussianNB().fit(X, y)
naive = discrim.from_gaussians(fitted.theta_, [*map(np.diag, fitted.var_)], classes=[1, 2])

figure, axes = plt.subplots(1, 2, figsize=(11, 4.8), layout="constrained")
for ax, name, model in zip(axes, ["Theory", "GaussianNB"], [truth, naive], strict=True):
    discrim.plot(model, X, y, ax, guides=["means", "bisector"], limits=[(-4, 11), (-2, 10)])
    ax.set_title(f"{name}: expected error {discrim.expected_error(model, truth).value:.2%}")
plt.show()
