"""What callers hand over, checked and given one shape: rows, labels, weights and their sources."""
