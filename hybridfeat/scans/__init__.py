"""A whole scan becomes one named vector."""

from ._confounds import LeftOutWarning
from ._features import ScanFeatures, names_in, scans_in
from ._regions import RegionFinder
