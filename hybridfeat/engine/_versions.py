"""The versions that bear on a result."""

from importlib.metadata import version
from platform import python_version

from .. import __version__

# Raise an algorithm's number whenever it gives other results. The number is part of the keys in
# the cache, and a fitted model records it, so that it is never fed features of another version.
ALGORITHMS = {
    "pixels": 1,  # This covers decoding, scaling, cropping and resizing.
    "texture": 1,
    "radiomics": 1,
    "pooled maps": 1,
    "patch maps": 1,
    "scan maps": 2,
    "scan features": 1,
    "frozen front": 1,
    "autoencoder": 1,
}

_LIBRARIES = "scikit-learn torch timm numpy scipy Pillow PyWavelets curvelets scikit-image skops"


def library_versions() -> dict[str, str]:
    """Give the versions of hybridfeat, of Python and of the libraries that compute."""
    own = {"hybridfeat": __version__, "Python": python_version()}
    return own | {name: version(name) for name in _LIBRARIES.split()}
