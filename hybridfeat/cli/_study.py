"""The commands ``demo``, ``audit``, ``extract`` and ``evaluate``."""

import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import hybridfeat as hf

from . import _options as o


def _show(result: Any, out: Path | None) -> None:
    for evaluation in result.evaluations.values():
        evaluation.settings["command"] = shlex.join(["hybridfeat", *sys.argv[1:]])
    print(result)
    if out:
        result.write(out)
        print(f"\nWrote report.html, metrics.json and predictions.csv to {out}")


def _report_files(out: Path | None) -> list[Path]:
    return (
        [out / name for name in ("report.html", "metrics.json", "predictions.csv")] if out else []
    )


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="Where the report goes.")] = Path(
        "hybridfeat-demo"
    ),
    backbone: o.Backbone = None,
    weights: o.Weights = None,
) -> None:
    """Run the lesion recipe and the 1223-column hybrid on synthetic phantoms."""
    from ..datasets import write_phantoms

    o.check_outputs(_report_files(out))
    data = hf.make_phantoms(24, n_slices=3, random_state=0)
    print(f"Classifying synthetic phantoms: {data.summary}", flush=True)
    small = {"lesion": backbone or "dinov2", "hybrid": backbone or "resnet18"}
    settings = o.settings("auto", None)
    models = {
        name: hf.make_recipe(name, backbone=small[name], weights=weights, **settings)
        for name in small
    }
    result = hf.compare(
        models, data.images, data.target, groups=data.groups, cv=3, verbose=settings["verbose"]
    )
    for name, evaluation in result.evaluations.items():
        columns = evaluation.models[0]["features"].get_feature_names_out()
        print(f"{name}: {len(columns)} features from {small[name]} and texture")
        evaluation.notes.append("The data is synthetic. These scores say nothing about real MRI.")
    print()
    _show(result, out)
    write_phantoms(out, data)
    print(f"To try the other commands, use phantoms, volume.nii.gz and scans in {out}")


def audit(
    data: o.Data,
    out: Annotated[Path | None, Option(metavar="CSV", help="List the copies in this file.")] = None,
    groups: o.Groups = None,
    modality: o.Modality = None,
    plane: o.Plane = "axial",
    min_tumor_area: o.MinTumorArea = 1,
) -> None:
    """Look for copies, conflicting labels, leaks between splits, and shortcuts."""
    from ..io import write_csv
    from ..studies import grouped_by

    dataset = o.load_data(data, modality, plane, min_tumor_area, [out])
    result = hf.audit(grouped_by(dataset, groups), verbose=sys.stderr.isatty())
    print(result)
    if out:
        write_csv(result.copies, out)


def extract(
    data: o.Data,
    out: Annotated[Path, Option(metavar="FILE", help="A .csv, .npz or .parquet file.")],
    recipe: Annotated[str, Option(help="hybrid, deep, texture or radiomics.")] = "hybrid",
    backbone: o.Backbone = None,
    weights: o.Weights = None,
    modality: o.Modality = None,
    plane: o.Plane = "axial",
    min_tumor_area: o.MinTumorArea = 1,
    device: o.Device = "auto",
    cache: o.Cache = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Write each image's features, before any scaling or PCA."""
    from ..engine import on_cluster

    o.check_outputs([out], [weights])
    dataset = o.load_data(data, modality, plane, min_tumor_area, [out])
    settings = o.settings(device, cache)
    settings["cache"] = cache or False  # one pass reuses nothing
    model = hf.make_recipe(recipe, backbone=backbone, weights=weights, **settings)
    with on_cluster(scheduler):
        images, features = hf.export_features(model[0], dataset, out)
    print(f"Wrote {features} features of {images:,} images to {out}")


def evaluate(
    data: o.Data,
    recipe: Annotated[
        list[str] | None,
        Option(help=f"{o.RECIPES} Repeat it to compare."),
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write the report, metrics and predictions here.")
    ] = None,
    folds: Annotated[
        str | None,
        Option(
            metavar="COLUMN|N",
            help="A column of folds, or a count. By default the test split, or else 10.",
        ),
    ] = None,
    test: Annotated[
        Path | None,
        Option(metavar="DATA", help="Train on all the data, and score this outside set."),
    ] = None,
    positive: Annotated[
        str | None, Option(metavar="CLASS", help="The positive one of two classes.")
    ] = None,
    seed: Annotated[int, Option(help="Seeds the folds and the intervals.")] = 0,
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
    """Cross-validate by patient, or score an outside test set."""
    from ..engine import on_cluster
    from ..studies import evaluate_dataset, grouped_by

    def load(path: Path) -> hf.Dataset:
        dataset = o.load_data(path, modality, plane, min_tumor_area, _report_files(out))
        return grouped_by(dataset, groups)

    settings = o.settings(device, cache)
    models = {
        name: hf.make_recipe(
            name,
            backbone=backbone,
            weights=weights,
            classifier=classifier,
            epochs=epochs,
            **settings,
        )
        for name in recipe or ["lesion"]
    }
    with on_cluster(scheduler):
        result = evaluate_dataset(
            models,
            load(data),
            folds=folds,
            test=load(test) if test else None,
            pos_label=positive,
            random_state=seed,
            verbose=settings["verbose"],
        )
    _show(result, out)
