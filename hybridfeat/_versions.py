"""The versions that bear on a result."""

from importlib.metadata import version
from platform import python_version

from . import __version__

_LIBRARIES = "scikit-learn torch timm numpy scipy Pillow PyWavelets curvelets scikit-image skops"


def library_versions() -> dict[str, str]:
    own = {"hybridfeat": __version__, "Python": python_version()}
    return own | {name: version(name) for name in _LIBRARIES.split()}
