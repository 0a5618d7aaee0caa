"""Classify brain MRI from deep and texture features. A research tool, not a medical device.

The public names are listed in ``__init__.pyi``. Each is imported at first use, so that importing
the package does not import torch.
"""

import lazy_loader

__version__ = "0.2.0.dev0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
