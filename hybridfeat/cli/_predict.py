"""The command ``predict``."""

import textwrap
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import hybridfeat as hf

from . import _options as o
from ._inputs import sequences


def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="A file that train wrote.")],
    paths: Annotated[
        list[Path], Argument(metavar="PATH...", help="Pictures, volumes, DICOM series or folders.")
    ],
    out: Annotated[
        Path | None,
        Option(
            metavar="CSV", help="Write the predictions here, and slices' sums to NAME.volumes.csv."
        ),
    ] = None,
    heat_maps: Annotated[
        Path | None,
        Option(metavar="DIR", help="Write a PNG for each slice, and a NIfTI for each scan."),
    ] = None,
    table: o.Table = None,
    weights: o.Weights = None,
    modality: o.Modality = None,
    plane: Annotated[str | None, Option(help="By default, the plane it was trained on.")] = None,
    device: o.Device = "auto",
    cache: o.Cache = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Give the probabilities of each slice or, with a scan model, of each scan."""
    from ..engine import on_cluster
    from ..io import write_csv
    from ..prediction import check_can_locate, takes_scans

    summary = out and out.with_suffix(".volumes.csv")
    outputs = [out, summary, heat_maps and heat_maps / "map.png"]
    o.check_outputs(outputs, [model, weights, table, *paths])
    if out and out.suffix.lower() != ".csv":
        raise ValueError(f"--out {out} must end in .csv.")
    fitted = hf.load(model, weights=weights, **o.settings(device, cache))
    if heat_maps:
        check_can_locate(fitted)
    data = _load_inputs(fitted, paths, table, modality, plane)
    o.check_outputs([out, summary], data.files)
    print(*data.notes, sep="\n", end="\n\n", flush=True)
    with on_cluster(scheduler):
        rows, scans = (_of_scans if takes_scans(fitted) else _of_slices)(fitted, data)
    for shown in [scans] if out and not takes_scans(fitted) else [rows, scans]:
        if len(shown):
            print(shown.to_string(index=False, float_format="{:.3f}".format), end="\n\n")
    for line in _reasons_for_doubt(fitted, hf.read_model_info(model)["score"], rows, scans):
        print(textwrap.fill(line, 88))
    if out and summary:
        write_csv(rows, out)
        print(f"Wrote {len(rows):,} predictions to {out}")
        if len(scans):
            write_csv(scans, summary)
            print(f"Wrote the summary of the scans to {summary}")
        else:  # The summary of an earlier run would seem to belong to these predictions.
            summary.expanduser().unlink(missing_ok=True)
    if heat_maps:
        from ..reporting import write_heat_maps

        write_heat_maps(fitted, list(data.images), heat_maps)
        print(f"Wrote heat maps to {heat_maps}")
    print("This is a research tool, not a medical device.")


def _of_slices(model: Any, data: Any) -> tuple[Any, Any]:
    """Give a table of the slices, and their summary for each scan."""
    from ..prediction import lesion_millilitres, outlines_lesions, summarise_scans

    slices = hf.predict_table(model, data.images)
    if "series" in data.frame and slices.duplicated(["path", "slice"]).any():
        slices.insert(1, "series", data.frame["series"])
    scans = summarise_scans(slices, list(data.images))
    if outlines_lesions(model):
        scans["lesion_ml"] = lesion_millilitres(model, list(data.images))
    return slices, scans


def _of_scans(model: Any, data: Any) -> tuple[Any, Any]:
    """Give a table of the scans, which needs no summary."""
    from ..recipes import clinical_columns

    return hf.predict_table(model, data.inputs(clinical_columns(model))).drop(columns="slice"), ()


def _reasons_for_doubt(
    model: Any, score: dict[str, Any] | None, rows: Any, scans: Any
) -> list[str]:
    """Say how the model scored in training, and how much of this input is new to it."""
    from ..prediction import why_unchecked

    lines = [f"When it was trained: {score['text']}"] if score and "text" in score else []
    if reason := why_unchecked(model):
        return [*lines, reason]
    tables = {"slices": rows, "scans": scans} if "slice" in rows else {"scans": rows}
    counts = [
        f"{t['unfamiliar'].sum():,} of {len(t):,} {unit}" for unit, t in tables.items() if len(t)
    ]
    line = f"Unfamiliar: {', and '.join(counts)}."
    if rows["unfamiliar"].any():
        line += (
            " These are unlike the model's training data, so do not trust their predictions. Check "
            "that they are brain MRI of the same sequence, prepared in the same way."
        )
    return [*lines, line]


def _load_inputs(
    model: Any, paths: list[Path], table: Path | None, modality: str | None, plane: str | None
) -> Any:
    """Read the paths as the model's training data was. A sequence or plane that is given holds."""
    from ..datasets import load_for_model
    from ..engine import TakesImages, fitted_parts
    from ..io import UNNAMED
    from ..prediction import takes_scans, trained_on
    from ..recipes import clinical_columns

    parts, columns = list(fitted_parts(model)), clinical_columns(model)
    if not any(isinstance(p, TakesImages) for p in parts) or any(
        hasattr(p, "remainder") for p in parts
    ):
        raise ValueError("This model takes a table, not images alone. Use it from Python.")
    if table and not columns:
        warnings.warn(f"The model reads no clinical columns, so {table} is not used.", stacklevel=1)
    trained, own_plane = trained_on(model)
    data = load_for_model(
        paths,
        sequences(modality) or [name for name in trained if name != UNNAMED],
        plane or own_plane,
        insist=bool(modality),
        whole_scans=takes_scans(model),
        table=table if columns else None,
        columns=columns,
    )
    data = replace(data, images=hf.unchecked(data.images)) if modality or plane else data
    if not {name.lower() for name in columns} <= {name.lower() for name in data.frame}:
        raise ValueError(
            f"The model also reads {', '.join(columns)}. Give a spreadsheet that has them for "
            "each patient with --table."
        )
    return data
