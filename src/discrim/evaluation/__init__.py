"""How good a model is, and which features make it so."""

from discrim.evaluation.diagnosis import Cutoff, Diagnosis
from discrim.evaluation.result import Evaluation
from discrim.evaluation.separation import separability
from discrim.evaluation.validation import cross_validate, leave_one_out

__all__ = ["Cutoff", "Diagnosis", "Evaluation", "cross_validate", "leave_one_out", "separability"]
