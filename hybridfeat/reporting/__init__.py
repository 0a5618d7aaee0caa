"""Results as text, plots, pictures and the HTML report."""

from ._heat_maps import write_heat_maps
from ._plots import (
    plot_calibration,
    plot_confusion,
    plot_heat_map,
    plot_history,
    plot_pca_variance,
    plot_roc,
    plot_sigma,
    plot_subbands,
)
from ._results import Audit, Comparison, Evaluation
