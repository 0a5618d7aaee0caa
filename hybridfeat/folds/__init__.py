"""Folds that keep each patient on one side, also inside other estimators."""

from ._clusters import clumps, folds_without_groups
from ._routing import AcceptGroups, call_grouped, fit_grouped, grouped_folds, takes_groups
from ._splits import (
    Split,
    check_class_count,
    check_labels,
    encode,
    groups_or_patients,
    groups_per_class,
    join,
    people,
    positive_class,
    stratified_folds,
    stratified_sample,
    validation_split,
)
