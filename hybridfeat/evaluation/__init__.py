"""The figures of an evaluation: copies, folds, metrics and intervals. ``reporting`` shows them."""

from ._audit import Findings
from ._duplicates import find_duplicates
from ._folds import predict_rows, run_folds
from ._metrics import confidence_bins
from ._scores import PairedScores, Scores
from ._study import Study, positive_class
