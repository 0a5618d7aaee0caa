"""Vectors or images become labels."""

from ._augmented import Augmented
from ._factory import make_classifier
from ._svm import SVMClassifier
from ._svm_search import SVMClassifierCV

__all__ = ["Augmented", "SVMClassifier", "SVMClassifierCV", "make_classifier"]
