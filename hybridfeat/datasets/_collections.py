"""Public collections that their file names give away: BraTS, TCIA LGG and figshare.

Each function gives no rows if the files are not its collection.
"""

import os
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable
from pathlib import PurePath

import numpy as np
from joblib import Parallel, delayed

from ..io import Slice
from ..io._errors import reading
from ..io._files import kind_of, stem_of
from ..io._pictures import read_mat
from ._dataset import Row
from ._names import some, split_of
from ._rows import Reader, sequence_name

_BRATS = re.compile(r"(?i)(.+)[_-](flair|t1ce|t1c|t1gd|t1n|t1|t2f|t2w|t2|seg)")
_BRATS_2015 = re.compile(r"(?i)VSD\..*\.(?:MR_(flair|t1c|t1|t2)|OT)(?:\..*)?")
_BRATS_SCAN = re.compile(r"(?i)(BraTS-[a-z]+-\d+)-\d+|(brats_.*pat\d+)_\d+")
_LGG_CHANNELS = {"t1": 0, "flair": 1, "t1c": 2}
_FIGSHARE_LABELS = {1: "meningioma", 2: "glioma", 3: "pituitary"}


def _in_classes(cases: Iterable[str]) -> bool:
    """Tell whether the user has sorted these case folders into classes of their own."""
    parents = {PurePath(case).parent.name for case in cases}
    return len({p for p in parents if p.upper() not in ("HGG", "LGG") and not split_of(p)}) > 1


def brats_rows(files: list[str], reader: Reader) -> list[Row]:
    """One folder per case, with a volume per sequence and perhaps a segmentation."""
    cases: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    volumes = [file for file in files if kind_of(file) in ("nifti", "itk")]
    for file in volumes:
        folder, stem = PurePath(file).parent, stem_of(file)
        if old := _BRATS_2015.fullmatch(stem):
            folder = folder.parent if folder.name.startswith("VSD.") else folder
            name, sequence = folder.name, old[1] or "seg"
        elif new := _BRATS.fullmatch(stem):
            name, sequence = new[1], new[2]
        elif stem.lower().endswith("_segm") and "brats" in folder.name.lower():  # a case of 2020
            name, sequence = folder.name, "seg"
        else:
            continue
        cases[str(folder), name][sequence_name(sequence)] = file
    # Volumes in class folders may be named by sequence too. A case is named BraTS or has a folder.
    cases = {
        (folder, name): case
        for (folder, name), case in cases.items()
        if "brats" in name.lower() or name == os.path.basename(folder)
    }
    masked = any("seg" in case for case in cases.values()) and not _in_classes(f for f, _ in cases)
    if not (masked or any("brats" in name.lower() for _, name in cases)):
        return []
    used = {file for case in cases.values() for file in case.values()}
    if others := [file for file in volumes if file not in used]:
        warnings.warn(
            f"Left out volumes that belong to no BraTS case: {some(others)}.", stacklevel=3
        )
    wanted = sequence_name(str(reader.modality or "flair"))
    if lacking := [
        name for (_, name), case in cases.items() if wanted not in case or wanted == "seg"
    ]:
        found = sorted({sequence for case in cases.values() for sequence in case} - {"seg"})
        raise ValueError(
            f"modality={wanted!r} is missing from the BraTS cases {some(lacking)}. "
            f"The sequences found are {', '.join(found)}."
        )
    tasks = (
        delayed(_brats_case)(*key, case[wanted], case.get("seg"), reader)
        for key, case in cases.items()
    )
    return [row for rows in Parallel(-1, backend="threading")(tasks) for row in rows]


def _brats_case(folder: str, name: str, volume: str, mask: str | None, reader: Reader) -> list[Row]:
    scan = _BRATS_SCAN.fullmatch(name)  # a suffix numbers the scans of one patient
    shared = {"patient": scan[1] or scan[2] if scan else name, "case": name}
    if (grade := PurePath(folder).parent.name.upper()) in ("HGG", "LGG"):
        shared["grade"] = grade
    images = reader.slices((volume,), mask, None)
    return [reader.label_by_mask(image) | shared for image in images if np.ptp(image.stored()) != 0]


def lgg_rows(files: list[str], reader: Reader) -> list[Row]:
    """One ``TCGA_...`` folder per patient, with three-channel TIFFs and their masks."""
    found: dict[tuple[str, str], str] = {}
    tiffs = [file for file in files if file.lower().endswith((".tif", ".tiff"))]
    for file in tiffs:
        patient = os.path.basename(os.path.dirname(file))
        if patient.startswith("TCGA_") and stem_of(file).startswith(patient):
            found.setdefault((patient, stem_of(file)), file)
    if not found or _in_classes(map(os.path.dirname, tiffs)):
        return []
    if len(found) < len(tiffs):  # the Kaggle archive holds the whole collection twice
        warnings.warn(
            f"Left out {len(tiffs) - len(found)} TIFF files that repeat a name or lie outside the "
            "TCGA patient folders.",
            stacklevel=3,
        )
    wanted = sequence_name(str("flair" if reader.modality is None else reader.modality))
    if wanted not in _LGG_CHANNELS:
        raise ValueError(f"modality={wanted!r} is not in TCIA LGG, which has t1, flair and t1c.")
    return [
        reader.label_by_mask(image) | {"patient": patient}
        for (patient, stem), file in found.items()
        if not stem.endswith("_mask")
        for image in reader.slices(
            (file,), found.get((patient, f"{stem}_mask")), _LGG_CHANNELS[wanted]
        )
    ]


def figshare_rows(files: list[str], reader: Reader) -> list[Row]:
    """Numbered ``.mat`` files, with the official folds in ``cvind.mat``."""
    mats = {file: stem_of(file) for file in files if file.lower().endswith(".mat")}
    if not mats or len(mats) < sum(kind_of(file) is not None for file in files) / 2:
        return []
    if sequence_name(str(reader.modality or "t1c")) != "t1c":
        raise ValueError(f"modality={reader.modality!r} is not in the figshare set, which is t1c.")
    folds = next((_read_folds(file) for file, stem in mats.items() if stem == "cvind"), [])
    rows = []
    for file, stem in mats.items():
        if stem == "cvind":
            continue
        code = int(read_mat(file, "label").item())
        if code not in _FIGSHARE_LABELS:
            raise ValueError(f"{file} has the label {code}; the figshare set uses 1, 2 and 3.")
        row = {
            "image": Slice(file).with_mask(file),
            "label": _FIGSHARE_LABELS[code],
            "patient": figshare_patient(file),
        }
        if stem.isdecimal() and 1 <= int(stem) <= len(folds):
            row["fold"] = folds[int(stem) - 1]
        rows.append(row)
    return rows


def figshare_patient(file: str) -> str:
    return "".join(map(chr, read_mat(file, "PID").ravel()))


def _read_folds(path: str) -> list[int]:
    import h5py
    from scipy.io import loadmat

    with reading(path):
        if not h5py.is_hdf5(path):
            return loadmat(path)["cvind"].ravel().astype(int).tolist()
        with h5py.File(path, "r") as file:
            return file["cvind"][()].ravel().astype(int).tolist()
