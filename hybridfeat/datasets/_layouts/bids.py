"""BIDS: ``sub-<id>/[ses-<id>/]anat/``, with masks there or under ``derivatives/``."""

import os
import re
from collections import defaultdict

from ...io import first_few, stem_of
from .._found import BY_MASK, Exam, Found, Request, candidates_in
from .._tables import as_typed, is_missing, read_table, with_numbers
from .masks import without_mask_word

_NOT_RAW = {"derivatives", "sourcedata"}
# Preprocessing tools write masks too: of the brain, of its tissues, or in a template's space.
_NOT_LESION = re.compile(
    r"(?i)(desc|label)-(brain|aseg|aparc|ribbon|gm|wm|csf)|brain_?mask|deface|mriprep|freesurfer"
    r"|space-mni"
)
_LABEL_COLUMNS = ("label", "group", "diagnosis", "dx")

Visit = tuple[str, str]  # This is the subject and the session.


def read(request: Request) -> Found | None:
    images: dict[Visit, list[str]] = defaultdict(list)
    masks: dict[Visit, list[str]] = defaultdict(list)
    derived, roots = [], set()
    for file in request.of_kind("nibabel"):
        folders = request.folders_of(file)
        subject, session = (_folder_named(prefix, folders) for prefix in ("sub-", "ses-"))
        is_mask = without_mask_word(stem_of(file)) is not None
        if subject and is_mask and not _NOT_LESION.search(os.path.relpath(file, request.root)):
            masks[subject, session].append(file)
        elif is_mask or _NOT_RAW & set(folders):
            derived.append(file)
        elif subject and folders[-1] == "anat":
            images[subject, session].append(file)
            roots.add(folders[: folders.index(subject)])
    if len(roots) != 1:  # Subjects under several folders are sorted into classes or splits.
        return None
    found = Found("BIDS", patients_from="the subjects' folders")
    names = [os.path.basename(file) for file in derived]
    found.leave_out("derivatives that are no lesion masks", names, derived, warn=False)
    for visit, files in images.items():
        if len(masks[visit]) > 1:
            raise ValueError(
                f"{visit[0]} has several masks: {first_few(masks[visit])}. Keep one, or list the "
                "images and their masks in a manifest."
            )
        columns = {"patient": visit[0], "case": "_".join(filter(None, visit))}
        candidates = [candidate for file in files for candidate in candidates_in(file)]
        found.exams.append(Exam(candidates, columns, next(iter(masks[visit]), None)))
    if all(exam.mask for exam in found.exams):
        found.labels_from = BY_MASK
    if os.path.isfile(table := os.path.join(request.root, *roots.pop(), "participants.tsv")):
        _add_participants(found, table, request.labels)
    return found


def _folder_named(prefix: str, folders: tuple[str, ...]) -> str:
    return next((folder for folder in folders if folder.startswith(prefix)), "")


def _add_participants(found: Found, table: str, wants_labels: bool) -> None:
    found.tables.append(table)
    records = read_table(
        table, lambda names: "participant_id" in names, "the column participant_id"
    )
    rows = with_numbers(records.values(), ["participant_id", *_LABEL_COLUMNS]).to_dict("records")
    by_subject = {f"sub-{row['participant_id'].removeprefix('sub-')}": row for row in rows}
    for exam in found.exams:
        exam.columns = by_subject.get(exam.columns["patient"], {}) | exam.columns
    column = next((name for name in _LABEL_COLUMNS if rows and name in rows[0]), None)
    if column and wants_labels and found.labels_from != BY_MASK:
        found.labels_from = f"the column {column} of participants.tsv"
        for exam in found.exams:
            exam.columns["label"] = as_typed(exam.columns.get(column, ""))
        unlabelled = [exam for exam in found.exams if is_missing(exam.columns["label"])]
        found.leave_out_exams("patients with no label", unlabelled)
