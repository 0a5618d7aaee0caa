"""Copies, metrics with intervals, comparisons, plots and the report."""

from ._audit import Audit, audit
from ._duplicates import find_duplicates
from ._evaluate import compare, evaluate, evaluate_fitted
from ._results import Comparison, Evaluation

__all__ = [
    "Audit",
    "Comparison",
    "Evaluation",
    "audit",
    "compare",
    "evaluate",
    "evaluate_fitted",
    "find_duplicates",
]
