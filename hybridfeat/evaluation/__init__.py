"""The figures of an evaluation: copies, folds, metrics and intervals. ``reporting`` shows them."""

from ._audit import Findings
from ._duplicates import find_duplicates
from ._folds import predict_rows, run_folds, sensitivity_part
from ._intervals import RESAMPLES
from ._metrics import confidence_bins
from ._plan import plan_folds
from ._scores import PairedScores, Scores
from ._study import Study
from ._subgroups import add_subgroups
