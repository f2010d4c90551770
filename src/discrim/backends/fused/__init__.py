"""The fused backend: Numba kernels with explicit vectors, run by threads on blocks of rows."""

from discrim.backends.fused.accumulation import accumulate
from discrim.backends.fused.epilogue import softmax
from discrim.backends.fused.gathering import read
from discrim.backends.fused.labels import factorize, renumber
from discrim.backends.fused.scores import rows_per_block, score

__all__ = ["accumulate", "factorize", "read", "renumber", "rows_per_block", "score", "softmax"]
