"""
Nearest templates under four metrics
====================================

The same five templates divide the plane differently under each metric.
"""

import matplotlib.pyplot as plt

import discrim

templates = [[-3, 1.2], [-0.6, 3.1], [2.8, 2], [1.7, -2.6], [-1.1, -0.9]]
metrics = ["euclidean", "manhattan", "chebyshev", "cosine"]
figure, axes = plt.subplots(1, 4, figsize=(12, 3.5), layout="constrained")
for ax, metric in zip(axes, metrics, strict=True):
    discrim.plot(discrim.from_templates(templates, metric), ax=ax, legend=False)
    ax.set_title(metric.capitalize())
    ax.label_outer()
plt.show()
