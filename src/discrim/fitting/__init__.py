"""`fit`, and the folds and tuning behind `auto`."""
