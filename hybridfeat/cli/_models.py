"""The commands ``train`` and ``predict``."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import hybridfeat as hf

from . import _options as o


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
    from ..engine import on_cluster
    from ..studies import fit_dataset, grouped_by, without_test_split

    o.check_outputs([out], [weights])
    settings = o.settings(device, cache)
    model = hf.make_recipe(
        recipe, backbone=backbone, weights=weights, classifier=classifier, epochs=epochs, **settings
    )
    dataset = o.load_data(data, modality, plane, min_tumor_area, [out])
    dataset = without_test_split(grouped_by(dataset, groups))
    with on_cluster(scheduler):
        model = fit_dataset(model, dataset)
    about = {"recipe": recipe, "data": dataset.summary}
    hf.save(model, out, embed_weights=embed_weights, about=about)
    print(f"Trained {recipe} on {dataset.summary}\nWrote {out}")


def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="A file that train wrote.")],
    paths: Annotated[
        list[Path], Argument(metavar="PATH...", help="Pictures, volumes, DICOM series or folders.")
    ],
    out: Annotated[
        Path | None,
        Option(metavar="CSV", help="Write the slices here, and the scans to NAME.volumes.csv."),
    ] = None,
    heat_maps: Annotated[
        Path | None,
        Option(metavar="DIR", help="Write a PNG for each slice, and a NIfTI for each scan."),
    ] = None,
    weights: o.Weights = None,
    modality: o.Modality = None,
    plane: Annotated[str | None, Option(help="By default, the plane it was trained on.")] = None,
    device: o.Device = "auto",
    cache: o.Cache = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Give each slice's probabilities, and a summary of each scan."""
    from ..engine import on_cluster
    from ..io import write_csv
    from ..prediction import check_can_locate, lesion_millilitres, outlines_lesions, summarise_scans
    from ..reporting import write_heat_maps

    summary = out and out.with_suffix(".volumes.csv")
    o.check_outputs([out, summary, heat_maps and heat_maps / "map.png"], [model, weights, *paths])
    if out and out.suffix.lower() != ".csv":
        raise ValueError(f"--out {out} must end in .csv.")
    fitted = hf.load(model, weights=weights, **o.settings(device, cache))
    if heat_maps:
        check_can_locate(fitted)
    data = _load_inputs(fitted, paths, modality, plane)
    o.check_outputs([out, summary], data.files)
    print(*data.notes, sep="\n", end="\n\n", flush=True)
    with on_cluster(scheduler):
        slices = hf.predict_table(fitted, data.images)
    if "series" in data.frame and slices.duplicated(["path", "slice"]).any():
        slices.insert(1, "series", data.frame["series"])
    scans = summarise_scans(slices, list(data.images))
    if outlines_lesions(fitted):
        scans["lesion_ml"] = lesion_millilitres(fitted, list(data.images))
    for table in [scans] if out else [slices, scans]:
        if len(table):
            print(table.to_string(index=False, float_format="{:.3f}".format), end="\n\n")
    if out and summary:
        write_csv(slices, out)
        print(f"Wrote {len(slices):,} predictions to {out}")
        if len(scans):
            write_csv(scans, summary)
            print(f"Wrote the summary of the scans to {summary}")
        else:  # The summary of an earlier run would seem to belong to these predictions.
            summary.expanduser().unlink(missing_ok=True)
    if heat_maps:
        write_heat_maps(fitted, list(data.images), heat_maps)
        print(f"Wrote heat maps to {heat_maps}")
    print("This is a research tool, not a medical device.")


def _load_inputs(model: Any, paths: list[Path], modality: str | None, plane: str | None) -> Any:
    """Read the paths as the model's training data was. A sequence or plane that is given holds."""
    from ..datasets import load_for_model
    from ..engine import TakesImages, fitted_parts
    from ..io import UNNAMED
    from ..prediction import trained_on

    parts = list(fitted_parts(model))
    if not any(isinstance(p, TakesImages) for p in parts) or any(
        hasattr(p, "remainder") for p in parts
    ):
        raise ValueError("This model takes a table, not images alone. Use it from Python.")
    sequences, own_plane = trained_on(model)
    wanted = o.sequences(modality) or [name for name in sequences if name != UNNAMED]
    data = load_for_model(paths, wanted, plane or own_plane, insist=bool(modality))
    return replace(data, images=hf.unchecked(data.images)) if modality or plane else data
