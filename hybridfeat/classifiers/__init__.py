"""Vectors or images become labels."""

from ._augmented import Augmented
from ._cae_vgg import CAEVGGClassifier
from ._capsnet import CapsNetClassifier
from ._factory import make_classifier
from ._finetune import FineTunedClassifier
from ._svm import SVMClassifier
from ._svm_search import SVMClassifierCV

__all__ = [
    "Augmented",
    "CAEVGGClassifier",
    "CapsNetClassifier",
    "FineTunedClassifier",
    "SVMClassifier",
    "SVMClassifierCV",
    "make_classifier",
]
