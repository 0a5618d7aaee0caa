"""The arguments and options that commands share."""

import sys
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
        help="flair, t2, t1c or t1; a DICOM series description; or a channel number.",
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
        help="svm-rbf (the default), svm-linear, knn, dt, rf or softmax.", rich_help_panel=_MODEL
    ),
]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.", rich_help_panel=_ENGINE)]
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
    "lesion (the default), hybrid, deep, texture, radiomics, cae-hybrid, finetune, cae-vgg "
    "or capsnet."
)


def settings(device: str, cache: Path | None) -> dict[str, Any]:
    """Give the computing settings. A path is made absolute, for the workers of a cluster."""
    check_out(cache and cache / "entry")
    place = cache.expanduser().absolute() if cache else True
    return {"device": device, "cache": place, "verbose": sys.stderr.isatty()}


def check_out(out: Path | None, *inputs: Path, suffix: str | None = None) -> None:
    """Refuse an output that cannot be written, or that is an input, before the work is done."""
    from ..io._output import check_writable

    if out is None:
        return
    check_writable(out)
    target, sources = out.expanduser().resolve(), [p.expanduser().resolve() for p in inputs]
    if target in sources or (target.parent in sources and target.name.lower() == "manifest.csv"):
        raise ValueError(f"--out would overwrite the input {out}. Name another file.")
    if suffix and out.suffix.lower() != suffix:
        raise ValueError(f"--out {out} must end in {suffix}.")
