"""BraTS, from 2015 on: a folder for each case, with a volume per sequence and a segmentation."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import PurePath

from ...io import standard_name, stem_of
from .._found import BY_MASK, Exam, Found, Request, candidates_in
from .._names import split_of, without_visit
from .._tables import read_table

_FILE = re.compile(r"(?i)(.+)[_-](flair|t1ce|t1c|t1gd|t1n|t1|t2f|t2w|t2|seg|gtv)")
_FILE_2015 = re.compile(r"(?i)VSD\..*\.(?:MR_(flair|t1c|t1|t2)|OT)(?:\..*)?")
_REPEAT_SCAN = re.compile(r"(?i)(BraTS-[a-z-]+-\d+)-\d+|(brats_.*pat\d+)_\d+")
_AFTER_SURGERY = re.compile(r"(?i)BraTS-GLI-\d+-1\d\d")  # This is the glioma set of 2024.
_RESECTION_CAVITY = 4
_GRADES = ("HGG", "LGG")

Cases = dict[tuple[str, str], dict[str, str]]  # By folder and name, the file of each sequence.


def read(request: Request) -> Found | None:
    cases = _cases(request.of_kind("nibabel", "itk"))
    has_masks = any("seg" in files and len(files) > 1 for files in cases.values())
    is_named = any("brats" in name.lower() for _, name in cases)
    if not (is_named or (has_masks and not in_classes(folder for folder, _ in cases))):
        return None
    found = Found("BraTS", [], BY_MASK, "the cases' names", drops_blank_slices=True)
    found.tables = request.named("name_mapping.csv")
    grades = {case: grade for table in found.tables for case, grade in _grades(table).items()}
    names = [name for _, name in cases]
    for (folder, name), files in cases.items():
        scan = _REPEAT_SCAN.fullmatch(name)
        columns = {"patient": scan[1] or scan[2] if scan else without_visit(name), "case": name}
        if (grade := grades.get(name, PurePath(folder).parent.name.upper())) in _GRADES:
            columns["grade"] = grade
            if (scan and scan[2]) or names.count(name) > 1:  # In 2015, each grade counts from 1.
                columns["patient"] = f"{grade}/{columns['patient']}"
        mask = files.pop("seg", None)
        if images := [c for sequence, file in files.items() for c in candidates_in(file, sequence)]:
            ignored = _RESECTION_CAVITY if _AFTER_SURGERY.fullmatch(name) else None
            found.exams.append(Exam(images, columns, mask, ignored))
    return found


def in_classes(case_folders: Iterable[str]) -> bool:
    """Tell whether the user has sorted these case folders into classes of their own."""
    parents = {PurePath(case).parent.name for case in case_folders}
    return len({p for p in parents if p.upper() not in _GRADES and not split_of(p)}) > 1


def _cases(volumes: list[str]) -> Cases:
    cases: Cases = defaultdict(dict)
    for file in volumes:
        folder, stem = PurePath(file).parent, stem_of(file)
        if old := _FILE_2015.fullmatch(stem):
            folder = folder.parent if folder.name.startswith("VSD.") else folder
            name, sequence = folder.name, old[1] or "seg"
        elif new := _FILE.fullmatch(stem):
            name, sequence = new[1], new[2].lower().replace("gtv", "seg")
        elif stem.lower().endswith("_segm") and "brats" in folder.name.lower():  # A case of 2020.
            name, sequence = folder.name, "seg"
        else:
            continue
        cases[str(folder), name][standard_name(sequence)] = file
    # Volumes in class folders may be named by sequence too. A case is named BraTS or has a folder.
    return {
        (folder, name): files
        for (folder, name), files in cases.items()
        if "brats" in name.lower() or name == os.path.basename(folder)
    }


def _grades(table: str) -> dict[str, str]:
    """Read ``name_mapping.csv``, which has each case's grade and its name in every year."""
    rows = read_table(table, lambda names: "grade" in names, "the column grade").values()
    return {case: row["grade"] for row in rows for case in row.values()}
