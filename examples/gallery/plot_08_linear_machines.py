"""
Exact, least-squares and perceptron lines
=========================================

The exact solution fits three rows and ignores the rest. Least squares weighs every row, so far
ones pull it into mistakes. The perceptron stops at the first line that makes none.
"""

import matplotlib.pyplot as plt
import numpy as np

import discrim

classes = discrim.from_gaussians([[0, 0], [4.6, 2.4]], [0.3 * np.eye(2), [[3, 1], [1, 1.2]]])
X, y = classes.sample([40, 40], seed=4)
three = [X[:40, 1].argmin(), X[:40, 1].argmax(), 41]

ax = discrim.plot(discrim.fit(X, y, "perceptron"), X, y, line={"label": "Perceptron"})
limits = [ax.get_xlim(), ax.get_ylim()]
for model, line in [
    (discrim.fit(X, y, "least-squares"), {"label": "Least squares", "linestyle": "--"}),
    (discrim.fit(X[three], y[three], "exact"), {"label": "Exact", "linestyle": ":"}),
]:
    discrim.plot(model, ax=ax, limits=limits, regions=False, means=False, line=line)
ax.scatter(*X[three].T, s=110, facecolors="none", edgecolors="black", label="Its three rows")
ax.legend(loc="lower right", fontsize="small")
plt.show()
