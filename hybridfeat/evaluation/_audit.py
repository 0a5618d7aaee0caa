"""What in a data set could inflate a score."""

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import cross_val_predict
from sklearn.tree import DecisionTreeClassifier

from ..datasets import split_of
from ..folds import encode, groups_per_class, join, stratified_folds
from ..io import Scan, Slice, as_picture, form_of, printable

_ORDER = {"train": 0, "val": 1, "test": 2}


class Findings:
    """Counts, copies, leaks and shortcuts in some images. ``Audit`` describes and shows them."""

    def __init__(
        self,
        images: Sequence[Slice | Scan],
        y: np.ndarray | None,
        groups: np.ndarray | None,
        splits: pd.DataFrame | None,
        copies: np.ndarray,
    ) -> None:
        frame = pd.DataFrame(
            {"copy": copies, "label": "(none)" if y is None else y, "patient": groups}
        )
        frame["path"] = [printable(image.path) for image in images]
        frame["slice"] = pd.array([getattr(image, "index", None) for image in images], "Int64")
        frame = frame if splits is None else frame.join(splits)
        self._frame, self._patients = frame, groups is not None
        self._rows = "scans" if isinstance(images[0], Scan) else "images"
        columns = {self._rows: ("copy", "size"), "distinct": ("copy", "nunique")}
        columns |= {"patients": ("patient", "nunique")} if self._patients else {}
        self.counts = frame.groupby("label").agg(**columns).rename_axis(None)
        self.copies = frame[frame.duplicated("copy", keep=False)].sort_values("copy", kind="stable")
        self.conflicts = self.copies[self.copies.groupby("copy")["label"].transform("nunique") > 1]
        self.leaks = _leaks(frame)
        units = copies if groups is None else join(encode(groups, len(copies)), copies)
        self.shortcut = None if y is None else _shortcut(images, y, units)

    @property
    def summary(self) -> str:
        who = (
            f"of {self._frame['patient'].nunique()} patients"
            if self._patients
            else "with no patient ids"
        )
        return f"{len(self._frame):,} {self._rows} {who}."

    @property
    def has_shortcut(self) -> bool:
        """Whether size and format alone tell the classes apart, well above chance."""
        return self.shortcut is not None and self.shortcut > 1 / len(self.counts) + 0.1

    @property
    def findings(self) -> list[str]:
        """The results in sentences."""
        sets = self.copies.groupby("copy")
        lines = [
            f"{len(self.copies) - len(sets)} images are copies of others."
            if len(sets)
            else "No copies were found."
        ]
        if len(self.conflicts):
            lines.append(
                f"{self.conflicts['copy'].nunique()} images appear under more than one label."
            )
        if shared := int((sets["patient"].nunique() > 1).sum()):
            lines.append(f"{shared} images appear under more than one patient.")
        for leak in self.leaks.itertuples():
            patients = (
                f", and {leak.with_patient} have their patient there" if self._patients else ""
            )
            if leak.with_copy or leak.with_patient:
                lines.append(
                    f"{leak.with_copy} of {leak.images} images in {leak.split} "
                    f"have a copy in {leak.against}{patients}."
                )
        if len(self.leaks) and not self.leaks[["with_copy", "with_patient"]].any(axis=None):
            lines.append(f"The given splits share no {'patient and no ' * self._patients}copy.")
        if self.shortcut is not None:
            chance = 1 / len(self.counts)
            warning = " A model can score by the source of its images." * self.has_shortcut
            lines.append(
                f"Image size and format alone predict the label with a balanced accuracy of "
                f"{self.shortcut:.1%}; chance is {chance:.1%}.{warning}"
            )
        return lines


def _leaks(frame: pd.DataFrame) -> pd.DataFrame:
    pairs = []
    if "split" in frame:
        parts = sorted(
            frame.groupby("split"), key=lambda part: _ORDER.get(split_of(part[0]) or "", 1)
        )
        pairs += [(*later, *earlier) for earlier, later in itertools.combinations(parts, 2)]
    if "fold" in frame:
        pairs += [
            (f"fold {fold}", part, "the other folds", frame.drop(part.index))
            for fold, part in frame.groupby("fold")
        ]
    rows = [
        (
            name,
            other,
            len(part),
            *(part[c].isin(rest[c].dropna()).sum() for c in ("copy", "patient")),
        )
        for name, part, other, rest in pairs
    ]
    return pd.DataFrame(rows, columns=["split", "against", "images", "with_copy", "with_patient"])


def _shortcut(images: Sequence[Slice | Scan], y: np.ndarray, units: np.ndarray) -> float | None:
    sizes = groups_per_class(y, units)
    if len(sizes) < 2 or sizes.min() < 2:
        return None
    forms = pd.DataFrame(
        form_of(list(map(as_picture, images))), columns=["height", "width", "format"]
    )
    table = pd.get_dummies(forms.assign(aspect=forms["height"] / forms["width"]))
    tree = DecisionTreeClassifier(max_depth=6, class_weight="balanced", random_state=0)
    predicted = cross_val_predict(tree, table, y, cv=stratified_folds(y, units, 5, 0))
    return float(balanced_accuracy_score(y, predicted))
