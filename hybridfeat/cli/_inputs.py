"""The options of a command become its data sets and its models."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import hybridfeat as hf

from ._options import check_outputs


def sequences(modality: str | None) -> list[str]:
    return [name.strip() for name in modality.split(",")] if modality else []


@dataclass(frozen=True)
class Reading:
    """How a command reads its data, and the outputs that must not be among the data's files."""

    outputs: Sequence[Path | None]
    modality: str | None
    plane: str
    min_tumor_area: int
    table: Path | None
    label: str | None
    groups: str | None = None

    def usual_recipe(self, for_slices: str, clinical: list[str] | None) -> str:
        """A study about patients takes whole scans."""
        return "scan" if self.table or self.label or clinical else for_slices

    def load(self, path: Path, *, whole_scans: bool) -> Any:
        """Load a data set, and say what was understood."""
        from ..studies import grouped_by

        check_outputs(self.outputs, [path, self.table])
        data = hf.load_dataset(
            path,
            modality=sequences(self.modality) or None,
            plane=self.plane,
            min_tumor_area=self.min_tumor_area,
            unit="scan" if whole_scans else "slice",
            table=self.table,
            label=self.label,
        )
        check_outputs(self.outputs, data.files)
        print(data, end="\n\n", flush=True)
        return grouped_by(data, self.groups)


def columns_of(data: Any, options: Iterable[str] | None) -> list[str]:
    """Give the columns that options name. Commas part them, unless one is in a column's name."""
    from ..studies import column_named

    whole = {str(name).lower() for name in data.frame}
    parts = ([text] if text.lower() in whole else text.split(",") for text in options or ())
    names = (column_named(data, name) for own in parts for name in own if name.strip())
    return list(dict.fromkeys(names))


def make_models(names: Sequence[str], clinical: list[str] | None, **options: Any) -> dict[str, Any]:
    """Make the recipes before any data is read, so that a mistake in them costs no time."""
    if clinical and "scan" not in names:
        raise ValueError("--clinical needs the recipe scan. Leave out --recipe, or add that one.")
    return {name: hf.make_recipe(name, **options) for name in names}


def add_clinical(models: dict[str, Any], data: Any, clinical: list[str] | None) -> None:
    """Give the scan recipe its clinical columns, as the data spells them."""
    if clinical:
        models["scan"].set_params(features__clinical=columns_of(data, clinical))


def map_labels(pairs: list[str] | None, *datasets: Any) -> list[Any]:
    """Apply ``--map`` to each data set that has the label. One of them must."""
    if wrong := [pair for pair in pairs or () if "=" not in pair]:
        raise ValueError(f"--map {wrong[0]} must be OLD=NEW, such as glioma_tumor=glioma.")
    split = (pair.rpartition("=") for pair in pairs or ())
    mapping = {old.strip(): new.strip() or None for old, _, new in split}
    labels = [set(data.frame["label"]) for data in datasets]
    strays = set(mapping).difference(*labels)  # ``relabel`` names these in its error.
    owns = ({old: new for old, new in mapping.items() if old in own | strays} for own in labels)
    return [data.relabel(own) if own else data for data, own in zip(datasets, owns, strict=True)]
