"""
Priors move the boundary
========================

The boundary slides away from the likelier class. With priors unequal enough, it passes the other
class's mean. The dotted line is the bisector of the means.
"""

import matplotlib.pyplot as plt

import discrim

figure, axes = plt.subplots(2, 3, figsize=(10, 6.2), sharey="row", layout="constrained")
for (top, bottom), prior in zip(axes.T, [0.5, 0.8, 0.99], strict=True):
    priors, first = [prior, 1 - prior], prior == 0.5
    line = discrim.from_gaussians([0, 2.4], 1, priors)
    discrim.plot(line, ax=top, legend=first).set(title=f"P₀ = {prior}", ylim=(-0.02, 0.42))
    plane = discrim.from_gaussians([[0, 0], [2.2, 1]], 1, priors)
    discrim.plot(plane, ax=bottom, guides=["means", "bisector"], legend=False)
plt.show()
