"""A fitted model on new images: labels, probabilities, tables and heat maps."""

from ._locate import (
    can_locate,
    check_can_locate,
    heat_maps,
    lesion_millilitres,
    locate,
    maps_to_nifti,
    outlines_lesions,
)
from ._named import has_named_features, named_features
from ._scores import predict_scores, why_unchecked
from ._table import predict_table, summarise_scans, takes_scans, trained_on
