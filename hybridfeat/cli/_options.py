"""The arguments and options that commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

_DATA, _MODEL, _ENGINE = "Data", "Model", "Computing"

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
    Option(metavar="FILE", help="A local file of the network's weights.", rich_help_panel=_MODEL),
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
