"""Export: a model is lowered once to a graph of operations, and each target prints that graph."""
