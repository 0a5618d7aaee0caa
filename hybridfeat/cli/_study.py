"""The commands ``demo``, ``audit``, ``extract`` and ``evaluate``."""

import shlex
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import hybridfeat as hf

from . import _options as o
from ._inputs import Reading, add_clinical, columns_of, make_models, map_labels


def _show(result: Any, out: Path | None) -> None:
    for evaluation in result.evaluations.values():
        evaluation.settings["command"] = shlex.join(["hybridfeat", *sys.argv[1:]])
    print(result, flush=True)
    if out:
        result.write(out)
        print(f"\nWrote report.html, metrics.json, predictions.csv and paper/ to {out}")


def _report_files(out: Path | None) -> list[Path]:
    names = "report.html metrics.json predictions.csv paper/methods.txt paper/tables/cohort.csv"
    return [out / name for name in names.split()] if out else []


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="Where the report goes.")] = Path(
        "hybridfeat-demo"
    ),
    backbone: o.Backbone = None,
    weights: o.Weights = None,
    device: o.Device = "auto",
) -> None:
    """Run the lesion recipe and the 1223-column hybrid on synthetic phantoms."""
    from ..datasets import write_phantoms

    o.check_outputs(_report_files(out))
    data = hf.make_phantoms(24, n_slices=3, random_state=0)
    print(f"Classifying synthetic phantoms: {data.summary}", flush=True)
    small = {"lesion": backbone or "dinov2", "hybrid": backbone or "resnet18"}
    settings = o.settings(device, None)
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
    print(f"To try the other commands, use phantoms, volume.nii.gz, scans and cohort in {out}")


def audit(
    data: o.Data,
    out: Annotated[Path | None, Option(metavar="CSV", help="List the copies in this file.")] = None,
    table: o.Table = None,
    label: o.Label = None,
    groups: o.Groups = None,
    modality: o.Modality = None,
    plane: o.Plane = "axial",
    min_tumor_area: o.MinTumorArea = 1,
) -> None:
    """Look for copies, conflicting labels, leaks between splits, and shortcuts."""
    from ..io import write_csv

    reading = Reading([out], modality, plane, min_tumor_area, table, label, groups)
    result = hf.audit(reading.load(data, whole_scans=False), verbose=sys.stderr.isatty())
    print(result)
    if out:
        write_csv(result.copies, out)


def extract(
    data: o.Data,
    out: Annotated[Path, Option(metavar="FILE", help="A .csv, .npz or .parquet file.")],
    recipe: Annotated[
        str | None,
        Option(help="hybrid (the default), scan (with --label), deep, texture or radiomics."),
    ] = None,
    table: o.Table = None,
    label: o.Label = None,
    clinical: o.Clinical = None,
    backbone: o.Backbone = None,
    weights: o.Weights = None,
    modality: o.Modality = None,
    plane: o.Plane = "axial",
    min_tumor_area: o.MinTumorArea = 1,
    device: o.Device = "auto",
    cache: o.Cache = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Write the features of each slice or scan, before any scaling or PCA."""
    from ..engine import on_cluster

    o.check_outputs([out], [weights])
    reading = Reading([out], modality, plane, min_tumor_area, table, label)
    recipe = recipe or reading.usual_recipe("hybrid", clinical)
    settings = o.settings(device, cache)
    settings["cache"] = cache or False  # One pass reuses nothing.
    models = make_models([recipe], clinical, backbone=backbone, weights=weights, **settings)
    dataset = reading.load(data, whole_scans=recipe == "scan")
    add_clinical(models, dataset, clinical)
    with on_cluster(scheduler):
        rows, features = hf.export_features(models[recipe][0], dataset, out)
    unit = "scans" if recipe == "scan" else "images"
    print(f"Wrote {features} features of {rows:,} {unit} to {out}")


def evaluate(
    data: o.Data,
    recipe: Annotated[
        list[str] | None,
        Option(help=f"{o.RECIPES} Repeat it to compare."),
    ] = None,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Write the report, predictions and files for a paper here."),
    ] = None,
    folds: Annotated[
        str | None,
        Option(
            metavar="COLUMN|N",
            help="A column of folds, or a count. By default the test split, or else 10.",
        ),
    ] = None,
    repeats: Annotated[
        int | None,
        Option(min=1, help="How often to deal the folds. By default 3 for few whole scans."),
    ] = None,
    test: Annotated[
        Path | None,
        Option(metavar="DATA", help="Train on all the data, and score this outside set."),
    ] = None,
    test_table: Annotated[
        Path | None, Option(metavar="FILE", help="The outside set's table, if it has its own.")
    ] = None,
    by: Annotated[
        list[str] | None,
        Option(metavar="COLUMNS", help="Also give the metrics for each value, as of site or sex."),
    ] = None,
    seed: Annotated[int, Option(min=0, help="Seeds the folds and the intervals.")] = 0,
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
    """Cross-validate by patient, or score an outside test set."""
    from ..engine import on_cluster
    from ..studies import evaluate_dataset

    if test_table and not test:
        raise ValueError("--test-table belongs to an outside set. Name that with --test.")
    reading = Reading(_report_files(out), modality, plane, min_tumor_area, table, label, groups)
    settings = o.settings(device, cache)
    models = make_models(
        recipe or [reading.usual_recipe("lesion", clinical)],
        clinical,
        backbone=backbone,
        weights=weights,
        classifier=classifier,
        epochs=epochs,
        sensitivity=sensitivity,
        pos_label=positive,
        **settings,
    )
    sources = [(reading, data), (replace(reading, table=test_table or table), test)]
    datasets = [how.load(path, whole_scans="scan" in models) for how, path in sources if path]
    dataset, *outside = datasets = map_labels(label_map, *datasets)
    add_clinical(models, dataset, clinical)
    with on_cluster(scheduler):
        result = evaluate_dataset(
            models,
            dataset,
            folds=folds,
            repeats=repeats,
            test=next(iter(outside), None),
            by=columns_of(datasets[-1], by),
            pos_label=positive,
            random_state=seed,
            verbose=settings["verbose"],
        )
    _show(result, out)
