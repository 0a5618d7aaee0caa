"""The command ``train``."""

import sys
import textwrap
from pathlib import Path
from typing import Annotated

from typer import Option

import hybridfeat as hf

from . import _options as o
from ._inputs import Reading, add_clinical, make_models, map_labels


def train(
    data: o.Data,
    out: Annotated[Path, Option(metavar="MODEL", help="The model file to write.")],
    recipe: Annotated[str | None, Option(help=o.RECIPES)] = None,
    score: Annotated[
        bool, Option(help="Score the recipe on held-out patients, which takes a few more fits.")
    ] = True,
    embed_weights: Annotated[
        bool, Option("--embed-weights", help="Put the pretrained weights in the file.")
    ] = False,
    table: o.Table = None,
    label: o.Label = None,
    clinical: o.Clinical = None,
    label_map: o.LabelMap = None,
    positive: o.Positive = None,
    sensitivity: o.Sensitivity = None,
    backbone: o.Backbone = None,
    weights: o.Weights = None,
    classifier: o.Classifier = None,
    epochs: o.Epochs = None,
    groups: o.Groups = None,
    modality: o.Modality = None,
    plane: o.Plane = "axial",
    min_tumor_area: o.MinTumorArea = 1,
    device: o.Device = "auto",
    cache: o.Cache = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Fit a recipe on the data, less any test split, and save it with its held-out score."""
    from ..engine import on_cluster, parts_with
    from ..studies import train_dataset

    o.check_outputs([out], [weights])
    reading = Reading([out], modality, plane, min_tumor_area, table, label, groups)
    recipe, settings = recipe or reading.usual_recipe("lesion", clinical), o.settings(device, cache)
    models = make_models(
        [recipe],
        clinical,
        backbone=backbone,
        weights=weights,
        classifier=classifier,
        epochs=epochs,
        sensitivity=sensitivity,
        pos_label=positive,
        **settings,
    )
    (dataset,) = map_labels(label_map, reading.load(data, whole_scans=recipe == "scan"))
    add_clinical(models, dataset, clinical)
    with on_cluster(scheduler):
        model, training, result = train_dataset(
            models[recipe], dataset, scores=score, pos_label=positive, verbose=settings["verbose"]
        )
    print(f"Trained {recipe} on {training.summary}")
    if result:
        print(
            textwrap.fill(
                f"Held-out score (folds: {result.settings['folds']}). {result.answer}", 88
            )
        )
        for note in result.caveats:
            print(textwrap.fill(note, 88, initial_indent="- ", subsequent_indent="  "))
    else:
        print("There is no held-out score, so nothing shows that this model works.")
    if any(part.region_ == "given" and part.finder_ for part in parts_with(model, "region_")):
        print("Learning to find the lesion in scans that have no mask. This is the slow part.")
    sys.stdout.flush()
    about = {"recipe": recipe, "data": training.summary}
    held_out = result.score if result else None
    hf.save(model, out, embed_weights=embed_weights, about=about, score=held_out)
    print(f"Wrote {out}")
