"""
Four classes
============

Each stretch of boundary belongs to the two classes that lead there. The dashed ellipses lie two
standard deviations from each mean.
"""

import matplotlib.pyplot as plt

import discrim

means = [[-3.6, 0.9], [0.2, 0.2], [3.9, 1.4], [1.2, -2.1]]
covariances = [
    [[1.3, 0.65], [0.65, 0.9]],
    [[0.45, -0.1], [-0.1, 0.4]],
    [[1.2, -0.6], [-0.6, 1.0]],
    [[4.5, 0.4], [0.4, 0.35]],
]
X, y = discrim.from_gaussians(means, covariances, classes=list("ABCD")).sample([150] * 4, seed=3)

figure, ax = plt.subplots(figsize=(9, 5), layout="constrained")
discrim.plot(discrim.fit(X, y, "qda"), X, y, ax, limits=[(-7.4, 7.4), (-4.2, 4.2)])
plt.show()
