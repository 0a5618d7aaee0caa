"""Of each examination's images, the wanted sequences are chosen."""

import warnings
from collections import Counter

from ..io import (
    UNNAMED,
    Candidate,
    Series,
    choose,
    first_few,
    list_candidates,
    names_among,
    standard_name,
)
from ._found import Exam, Found, Request

Chosen = dict[str, Candidate]  # These are the sequences of one sample, by name.


def select(found: Found, request: Request) -> list[tuple[Exam, Chosen]]:
    """Give each sample's sequences, and note in ``found`` what was left out."""
    _leave_out_localisers(found)
    if request.whole_scans:
        return _whole_scans(found, request)
    wanted = request.sequences or found.default_sequences or _usual_sequence(found.exams)
    if not wanted:
        return _each_alone(found)
    takes_unnamed = request.takes_unnamed or not request.sequences
    samples = [(exam, _chosen(exam, wanted, request.plane, takes_unnamed)) for exam in found.exams]
    _check_found(found, wanted, samples)
    for name in map(standard_name, wanted):
        lacking = [exam for exam, chosen in samples if name not in chosen]
        samples = [(exam, chosen) for exam, chosen in samples if name in chosen]
        found.leave_out_exams(f"those who lack {name}", lacking)
    if not samples:
        raise ValueError(f"No examination has all of {', '.join(wanted)}. {found.notes[-1]}")
    _describe(found, wanted, samples)
    return samples


def _whole_scans(found: Found, request: Request) -> list[tuple[Exam, Chosen]]:
    """A scan has those of the wanted sequences that it can, and by default all are wanted."""
    everything = [candidate for exam in found.exams for candidate in exam.candidates]
    channels = max(getattr(candidate.image, "n_channels", 1) for candidate in everything)
    numbers = [str(channel) for channel in range(channels) if channels > 1]
    if not (wanted := request.sequences or tuple(names_among(everything) or numbers)):
        return _each_alone(found)
    samples = [
        (exam, _chosen(exam, wanted, request.plane, request.takes_unnamed)) for exam in found.exams
    ]
    # A model makes do with some of its sequences, but a user who names one expects it.
    if not (request.takes_unnamed and any(chosen for _, chosen in samples)):
        _check_found(found, wanted, samples)
    empty = [exam for exam, chosen in samples if not chosen]
    found.leave_out_exams(f"those with none of {', '.join(wanted)}", empty)
    samples = [(exam, chosen) for exam, chosen in samples if chosen]
    for name in map(standard_name, wanted):
        if lacking := list(dict.fromkeys(e.name for e, chosen in samples if name not in chosen)):
            found.notes.append(f"Kept without {name} ({len(lacking)}): {first_few(lacking)}.")
    _describe(found, wanted, samples)
    return samples


def _describe(found: Found, wanted: tuple[str, ...], samples: list[tuple[Exam, Chosen]]) -> None:
    found.notes.insert(0, f"Sequences: {', '.join(map(standard_name, wanted))}.")
    spare = [
        candidate
        for exam, chosen in samples
        for candidate in exam.candidates
        if not any(_is_same(candidate, taken) for taken in chosen.values())
    ]
    if spare:
        unnamed = dict.fromkeys(repr(c.description) for c in spare if not c.sequence)
        names = first_few([*names_among(spare), *unnamed], 12)
        found.notes.append(f"Other images, not used ({len(spare)}): {names}.")


def _is_same(a: Candidate, b: Candidate) -> bool:
    return a is b or (a.image.files == b.image.files and a.description == b.description)


def _leave_out_localisers(found: Found) -> None:
    """Keep them only where there is nothing else, as in a set of pictures converted to DICOM."""
    everything = [candidate for exam in found.exams for candidate in exam.candidates]
    if all(candidate.role != "image" for candidate in everything):
        for candidate in everything:
            if isinstance(candidate.image, Series):
                candidate.image.check_readable()
        return
    useless = [exam for exam in found.exams if all(c.role != "image" for c in exam.candidates)]
    found.leave_out_exams("those with only a localiser, a screen save or a mosaic", useless)
    extras = [c for exam in found.exams for c in exam.candidates if c.role != "image"]
    found.leave_out(
        "series that are no ordinary scans",
        [f"{c.description!r} ({c.role})" for c in extras],
        [file for c in extras for file in c.image.files],
        warn=False,
    )
    for exam in found.exams:
        exam.candidates = [c for c in exam.candidates if c.role == "image"]


def _usual_sequence(exams: list[Exam]) -> tuple[str, ...]:
    """Where examinations have several sequences, take the preferred one that most of them have."""
    if all(len({candidate.sequence for candidate in exam.candidates}) == 1 for exam in exams):
        return ()
    counts = Counter(name for exam in exams for name in names_among(exam.candidates))
    names = names_among([candidate for exam in exams for candidate in exam.candidates])
    common = [name for name in names if 2 * counts[name] >= len(exams)]
    return (common[0] if common else counts.most_common(1)[0][0],)


def _each_alone(found: Found) -> list[tuple[Exam, Chosen]]:
    everything = [candidate for exam in found.exams for candidate in exam.candidates]
    names = names_among(everything)
    found.notes.insert(0, f"Sequences: {list_candidates(everything) or 'not named'}.")
    if len(names) > 1:
        warnings.warn(
            f"The rows mix the sequences {', '.join(names)}, and each file is a sample of its own. "
            "Choose one or several with modality.",
            stacklevel=2,
        )
    return [
        (exam, {candidate.sequence or UNNAMED: candidate.in_channel(None)})
        for exam in found.exams
        for candidate in exam.candidates
    ]


def _chosen(exam: Exam, wanted: tuple[str, ...], plane: str, takes_unnamed: bool) -> Chosen:
    first, *others = exam.candidates
    has_no_channels = not others and getattr(first.image, "n_channels", 1) == 1
    if takes_unnamed and has_no_channels and len(wanted) == 1 and wanted[0].isdecimal():
        return {wanted[0]: first}  # A model takes the channels of a picture by itself.
    chosen = {standard_name(name): choose(exam.candidates, name, plane) for name in wanted}
    if (
        takes_unnamed
        and len(wanted) == 1
        and not (others or first.sequence or any(chosen.values()))
    ):
        chosen = {standard_name(wanted[0]): first}
    return {
        name: c.in_channel(getattr(c.image, "channel", None)) for name, c in chosen.items() if c
    }


def _check_found(found: Found, wanted: tuple[str, ...], samples: list[tuple[Exam, Chosen]]) -> None:
    for name in wanted:
        if not any(standard_name(name) in chosen for _, chosen in samples):
            there = list_candidates([c for exam in found.exams for c in exam.candidates])
            mend = (
                f"which has {there}."
                if there
                else "which does not name its sequences. Leave it out, or give the number of a "
                "channel (from 0) of 4-D or colour files."
            )
            raise MissingSequence(
                f"modality={name!r} is not in {found.layout} ({found.exams[0].name}), {mend}"
            )


class MissingSequence(ValueError):
    """No examination has a sequence that was asked for."""
