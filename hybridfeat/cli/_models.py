"""The commands ``train`` and ``predict``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import hybridfeat as hf

from . import _options as o

_TRAINED_ON = "hybridfeat train"  # the entry of a model file's notes that predict reads


def train(
    data: o.Data,
    out: Annotated[Path, Option(metavar="MODEL", help="The model file to write.")],
    recipe: Annotated[str, Option(help=o.RECIPES)] = "lesion",
    embed_weights: Annotated[
        bool, Option("--embed-weights", help="Put the pretrained weights in the file.")
    ] = False,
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
    """Fit a recipe on the data, less any test split, and save it."""
    from .._engine.cluster import on_cluster
    from ..evaluation._dataset import fit_dataset, grouped_by, without_test_split
    from ..prediction import how_read

    o.check_out(out, data)
    settings = o.settings(device, cache)
    model = hf.make_recipe(
        recipe, backbone=backbone, weights=weights, classifier=classifier, epochs=epochs, **settings
    )
    dataset = hf.load_dataset(data, modality=modality, plane=plane, min_tumor_area=min_tumor_area)
    dataset = without_test_split(grouped_by(dataset, groups))
    with on_cluster(scheduler):
        model = fit_dataset(model, dataset)
    about = {"recipe": recipe, "data": repr(dataset), _TRAINED_ON: how_read(dataset, modality)}
    hf.save(model, out, embed_weights=embed_weights, about=about)
    print(f"Trained {recipe} on {dataset}\nWrote {out}")


def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="A file that train wrote.")],
    paths: Annotated[
        list[Path], Argument(metavar="PATH...", help="Pictures, volumes, DICOM series or folders.")
    ],
    out: Annotated[
        Path | None,
        Option(metavar="CSV", help="Write the slices here, and the volumes to NAME.volumes.csv."),
    ] = None,
    heat_maps: Annotated[
        Path | None, Option(metavar="DIR", help="Write a heat map of each slice here.")
    ] = None,
    weights: o.Weights = None,
    modality: o.Modality = None,
    plane: Annotated[str | None, Option(help="By default, the plane it was trained on.")] = None,
    device: o.Device = "auto",
    cache: o.Cache = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Give each slice's probabilities, and a summary of each volume."""
    from .. import prediction
    from .._engine.cluster import on_cluster
    from ..io._output import write_csv

    summary = out and out.with_suffix(".volumes.csv")
    for file in (out, summary):
        o.check_out(file, model, *paths, suffix=".csv")
    o.check_out(heat_maps and heat_maps / "map.png")
    trained_on = hf.read_model_info(model)["about"].get(_TRAINED_ON, {})
    data = prediction.load_inputs(paths, trained_on, modality, plane)
    fitted = hf.load(model, weights=weights, **o.settings(device, cache))
    locator = prediction.find_locator(fitted) if heat_maps else None
    with on_cluster(scheduler):
        slices = prediction.predict_slices(fitted, data)
    volumes = prediction.summarise_volumes(slices, data)
    for table in [volumes] if out else [slices, volumes]:
        if len(table):
            print(table.to_string(index=False, float_format="{:.3f}".format), end="\n\n")
    if out:
        write_csv(slices, out)
        print(f"Wrote {len(slices):,} predictions to {out}")
    if summary and len(volumes):
        write_csv(volumes, summary)
        print(f"Wrote the summary of the volumes to {summary}")
    if heat_maps:
        prediction.write_heat_maps(locator, list(data.images), heat_maps)
        print(f"Wrote heat maps to {heat_maps}")
    print("This is a research tool, not a medical device.")
