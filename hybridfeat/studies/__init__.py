"""Whole studies: a model and data go in, and a result that can show itself comes out."""

from ._dataset import audit, evaluate_dataset, fit_dataset, grouped_by, without_test_split
from ._evaluate import compare, evaluate, evaluate_fitted
