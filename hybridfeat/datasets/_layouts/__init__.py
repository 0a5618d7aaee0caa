"""One small reader for each layout. Each gives None if the files are not in its layout."""

import os

from .._found import Found, Request
from .._names import split_of
from . import bids, brats, figshare, folders, manifest, nnunet, roboflow, rsna, tcia_lgg
from .columns import is_id_column, split_column

_COLLECTIONS = (bids, nnunet, rsna, roboflow, brats, tcia_lgg, figshare)


def find_layout(request: Request, path: str) -> Found:
    """Read a manifest, or a known collection, or else plain folders."""
    if found := manifest.read(request, path):
        return found
    # A file that is named outright is read as it is, whichever sequence its name gives.
    for layout in _COLLECTIONS if os.path.isdir(path) else (tcia_lgg, figshare):
        if found := layout.read(request):
            for exam in found.exams:
                splits = map(split_of, request.folders_of(exam.files[0]))
                exam.columns.setdefault("split", next(filter(None, splits), None))
            return found
    return folders.read(request)
