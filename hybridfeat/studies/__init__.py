"""Whole studies: a model and data go in, and a result that can show itself comes out."""

from ._dataset import audit, column_named, evaluate_dataset, grouped_by, train_dataset
from ._evaluate import compare, evaluate, evaluate_fitted
