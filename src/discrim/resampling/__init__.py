"""Training sets and their folds: the one splitter, and the one loop over folds."""
