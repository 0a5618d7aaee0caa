"""What the usual names of classes, splits and patients mean."""

import os
import re
from typing import Any

from ..io import GuessedPatient, stem_of, without_sequence

TUMOR, NORMAL = "tumor", "normal"
MAX_CLASSES = 50

_DISEASE = (
    "(brain)?(tumou?r|lesion|cancer|disease|glioma|finding|patholog(y|ie)|abnormalit(y|ie))s?"
)
_NORMAL = (
    "norm(al)?(brains?|controls?)?|no|none|healthy(brains?|controls?)?|neg(ative)?|controls?|false"
    f"|hc|absent|(no|non|not|without){_DISEASE}|{_DISEASE}(free|absent|negative)"
)
_TUMOR = f"{_DISEASE}|yes|abnormal|pos(itive)?|true|meningioma|[hl]gg|gbm|glioblastoma"
_SPLITS = {
    "train": "train(ing)?|dev(elopment)?|discovery",
    "val": "val(id(ation)?)?|tun(e|ing)",
    "test": "(ext(ernal)?|int(ernal)?|final|blind|independent|h[eo]ldout)?test(ing)?"
    "|h[eo]ldout|external(val(idation)?)?|unseen",
}
_VISIT = re.compile(
    r"(?i)[ _.-]+(ses-[a-z0-9]+|(ses|session|visit|run|tp|timepoint)[ _-]?[0-9]+"
    r"|baseline|follow.?up[0-9]*)(?![a-z0-9])"
)
# These ids are known for what they are, wherever they stand in a path.
_PATIENT_ID = re.compile(
    r"(?i)(?<![a-z0-9])(sub-[a-z0-9]+|tcga[_-][a-z0-9]{2}[_-][a-z0-9]{4}(_[0-9]{8})?"
    r"|(subject|subj|patient|pat|pt|case)[ _-]?[0-9]+)"
)
_ROBOFLOW_COPY = re.compile(r"(.+)\.rf\.[0-9a-zA-Z]+")


def _letters(name: Any) -> str:
    return re.sub(r"[\W_]", "", str(name).lower())


def means_normal(label: Any) -> bool:
    return re.fullmatch(_NORMAL, _letters(label)) is not None


def means_tumor(label: Any) -> bool:
    return re.fullmatch(_TUMOR, _letters(label)) is not None


def split_of(name: Any) -> str | None:
    """Give "train", "val" or "test" for a name such as ``Training`` or ``holdout``."""
    letters = _letters(name)
    for split, pattern in _SPLITS.items():
        if re.fullmatch(f"({pattern})(set|data|cohort|images)?[0-9]{{0,2}}", letters):
            return split
    return None


def without_visit(name: str) -> str:
    """Take the visit out of a name: ``sub-01_ses-2`` becomes ``sub-01``."""
    return _VISIT.sub("", name)


def without_date(patient: str) -> str:
    """Take the date out of the name of a TCGA scan, such as ``TCGA_CS_4941_19960909``."""
    return re.sub(r"^(TCGA_[A-Z0-9]{2}_[A-Z0-9]{4})_[0-9]{8}$", r"\1", patient)


def same_person(patient: str) -> str:
    """Give what the ids of one person's repeat scans share: ``MR0402B`` becomes ``MR0402``."""
    return re.sub(r"(?<=[0-9])[A-Za-z]$", "", without_visit(without_date(patient)))


def looks_like_patient(folder: str) -> bool:
    """Tell a folder such as ``p07`` or ``TCGA_CS_4941`` from a class such as ``grade2``."""
    if re.match("(?i)class|grade|type|label|stage|group|cat", folder):
        return False
    return bool(
        _PATIENT_ID.match(folder) or re.search(r"(?i)^(p|s|id)[_-]?[0-9]+$|[0-9]{3}", folder)
    )


def guess_patient(path: str, *, is_volume: bool, sequences: tuple[str, ...] = ()) -> str | None:
    """Guess whose a file is from its name. A volume always gets an id, which may be empty."""
    stem = stem_of(path)
    if found := _PATIENT_ID.search(stem):
        return GuessedPatient(found[1])
    if copy := _ROBOFLOW_COPY.fullmatch(stem):
        return GuessedPatient(copy[1])
    if not is_volume:
        return None
    # Channels count from _0000. Without that file, a number such as _0003 is the patient's own.
    if numbered := re.fullmatch(r"(.*[0-9].*)_000[0-9]", stem):
        first = f"{numbered[1]}_0000{os.path.basename(path).removeprefix(stem)}"
        stem = numbered[1] if os.path.exists(os.path.join(os.path.dirname(path), first)) else stem
    return GuessedPatient(without_visit(without_sequence(stem, sequences)))
