"""
Many features
=============

Three cultivars of wine in 13 features: on the canonical plane, where the figure loses nothing of
the linear rule, and on two of the features.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_wine

import discrim

wine = load_wine()
X, y = wine.data, wine.target_names[wine.target]

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.8), layout="constrained")
discrim.plot(discrim.fit(X, y, "lda"), X, y, left).set_title("LDA")
discrim.plot(discrim.fit(X, y, "qda"), X, y, right, features=[6, 9], legend=False)
right.set(title="QDA", xlabel="Flavanoids", ylabel="Color intensity", aspect="auto")
plt.show()
