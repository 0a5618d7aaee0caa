"""Results as text, plots, pictures and the HTML report."""

from ._fit_plots import plot_history, plot_pca_variance, plot_sigma
from ._heat_maps import write_heat_maps
from ._image_plots import plot_heat_map, plot_subbands
from ._plots import plot_calibration, plot_confusion, plot_importance, plot_roc
from ._results import Audit, Comparison, Evaluation
