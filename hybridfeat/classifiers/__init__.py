"""Vectors or images become labels."""

from ._augmented import Augmented
from ._cae_vgg import CAEVGGClassifier
from ._capsnet import CapsNetClassifier
from ._factory import make_classifier
from ._finetune import FineTunedClassifier
from ._logistic import LogisticClassifier
from ._machine import Machine, Solution
from ._sensitivity import SensitivityClassifier
from ._svm import Calibration, SVMClassifier
from ._svm_search import SVMClassifierCV
