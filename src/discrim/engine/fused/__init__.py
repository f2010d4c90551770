"""The fused engine: Numba kernels with explicit vectors, run by threads on blocks of rows."""

from discrim.engine.fused.accumulation import accumulate
from discrim.engine.fused.answers import softmax
from discrim.engine.fused.gathering import read
from discrim.engine.fused.numbering import factorize, renumber
from discrim.engine.fused.scores import rows_per_block, score

__all__ = ["accumulate", "factorize", "read", "renumber", "rows_per_block", "score", "softmax"]
