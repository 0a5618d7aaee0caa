"""The arguments and options that commands share."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

_DATA, _MODEL, _ENGINE = "Data", "Model", "Computing"


def _absolute(weights: str | None) -> str | None:
    if weights is None or weights in ("pretrained", "random"):
        return weights
    return str(Path(weights).expanduser().absolute())


Data = Annotated[
    Path, Argument(metavar="DATA", help="A manifest, a download or a folder of images.")
]
Modality = Annotated[
    str | None,
    Option(
        help="flair, t2, t1c or t1; a DICOM series description; or a channel number. "
        "Separate several by commas.",
        rich_help_panel=_DATA,
    ),
]
Plane = Annotated[
    str, Option(help="How volumes are cut: axial, coronal or sagittal.", rich_help_panel=_DATA)
]
MinTumorArea = Annotated[
    int, Option(help="The fewest mask pixels that make a slice tumour.", rich_help_panel=_DATA)
]
Groups = Annotated[
    str | None,
    Option(metavar="COLUMN", help="The column that names the patients.", rich_help_panel=_DATA),
]
Table = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="A CSV or Excel file with a row for each patient.",
        rich_help_panel=_DATA,
    ),
]
Label = Annotated[
    str | None,
    Option(
        metavar="COLUMN", help="The column that gives each patient's label.", rich_help_panel=_DATA
    ),
]
Clinical = Annotated[
    list[str] | None,
    Option(
        metavar="COLUMNS",
        help="Columns to use beside the images, such as age,sex.",
        rich_help_panel=_DATA,
    ),
]
LabelMap = Annotated[
    list[str] | None,
    Option(
        "--map",
        metavar="OLD=NEW",
        help="Rename or merge labels; OLD= leaves one out. Repeat it for each label.",
        rich_help_panel=_DATA,
    ),
]
Positive = Annotated[
    str | None,
    Option(metavar="CLASS", help="The positive one of two classes.", rich_help_panel=_MODEL),
]
Sensitivity = Annotated[
    float | None,
    Option(
        metavar="SHARE",
        help="Set the threshold to find this share of the positive class, such as 0.95.",
        rich_help_panel=_MODEL,
    ),
]
Backbone = Annotated[
    str | None,
    Option(help="The network, such as vgg16, resnet50 or dinov2.", rich_help_panel=_MODEL),
]
Weights = Annotated[
    str | None,
    Option(
        metavar="FILE",
        help="A local file of the network's weights.",
        rich_help_panel=_MODEL,
        callback=_absolute,
    ),
]
Classifier = Annotated[
    str | None,
    Option(
        help="svm-rbf (the default for slices), logistic (for scans), svm-linear, knn, dt, rf "
        "or softmax.",
        rich_help_panel=_MODEL,
    ),
]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.", rich_help_panel=_ENGINE)]
Cache = Annotated[
    Path | None,
    Option(
        metavar="DIR", help="Keep features in this folder for later runs.", rich_help_panel=_ENGINE
    ),
]
Epochs = Annotated[
    int | None, Option(min=1, help="For the recipes that train.", rich_help_panel=_MODEL)
]
Scheduler = Annotated[
    str | None,
    Option(
        metavar="ADDRESS", help="Compute on this Dask scheduler's cluster.", rich_help_panel=_ENGINE
    ),
]
RECIPES = (
    "lesion (the default), scan (the default with --label), hybrid, deep, texture, radiomics, "
    "cae-hybrid, finetune, cae-vgg or capsnet."
)


def settings(device: str, cache: Path | None) -> dict[str, Any]:
    """Give the computing settings. A path is made absolute, for the workers of a cluster."""
    place = cache.expanduser().absolute() if cache else True
    return {"device": device, "cache": place, "verbose": sys.stderr.isatty()}


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Any] = ()) -> None:
    """Refuse an output that cannot be written, or that is an input, before the work is done."""
    from ..io import check_writable

    sources = [Path(source).expanduser() for source in inputs if source]
    for out in filter(None, outputs):
        check_writable(out)
        target = out.expanduser()
        is_manifest = target.stem.lower() == "manifest"  # It would change how its folder is read.
        for source in sources if is_manifest or target.exists() else ():
            if _is_same(target, source) or (is_manifest and _is_same(target.parent, source)):
                raise ValueError(f"--out would overwrite the input {out}. Name another file.")


def _is_same(first: Path, second: Path) -> bool:
    return first.exists() and second.exists() and os.path.samefile(first, second)
