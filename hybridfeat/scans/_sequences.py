"""Which of a scan's volumes stands for each of a model's sequences."""

from collections.abc import Iterable, Sequence

import numpy as np

from ..io import SEQUENCES, UNNAMED, Scan


def by_preference(names: Iterable[str]) -> tuple[str, ...]:
    """Sort sequences: FLAIR, T2, T1C and T1, and then any others by name."""
    own = set(names)
    return (*(name for name in SEQUENCES if name in own), *sorted(own - set(SEQUENCES)))


def match_sequences(scan: Scan, trained: Sequence[str]) -> dict[str, str]:
    """Give the scan's own name for each trained sequence that it has. Refuse it if it has none."""
    if shared := {name: name for name in trained if name in scan.sequences}:
        return shared
    is_unnamed = len(trained) == 1 and UNNAMED in (*trained, *scan.sequences)
    if len(trained) == len(scan.sequences) and (is_unnamed or not scan.checked):
        return dict(zip(trained, scan.sequences, strict=True))
    raise ValueError(
        f"The model was trained on {', '.join(trained)}, but {scan.name} has "
        f'{", ".join(scan.sequences)}. Name its sequences: read_scan({{"{trained[0]}": path}}).'
    )


def genuine_voxels(scan: Scan, names: dict[str, str]) -> dict[str, np.ndarray]:
    """Read the matched sequences, less any that is blank or a copy of a preferred one.

    Some collections fill the place of a missing sequence in one of these two ways.
    """
    distinct: dict[str, np.ndarray] = {}
    for own in by_preference(names.values()):
        voxels = scan.aligned[own].voxels()
        if not np.isfinite([voxels.min(), voxels.max()]).all():
            raise ValueError(f"{own} of {scan.name} has infinite voxels. Replace them.")
        is_copy = any(np.array_equal(voxels, earlier) for earlier in distinct.values())
        if voxels.min() < voxels.max() and not is_copy:
            distinct[own] = voxels
    if not distinct:
        raise ValueError(f"{scan.name} is blank, so it has no features. Leave it out.")
    return {name: distinct[own] for name, own in names.items() if own in distinct}
