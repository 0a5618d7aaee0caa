"""Find the slices with tumour in BraTS, from each sequence in turn.

Usage: python brats_by_modality.py [BRATS_FOLDER]
"""

import sys
from pathlib import Path

import nibabel
import numpy as np

import hybridfeat as hf

MODALITIES = ["flair", "t2", "t1ce"]


def write_phantom_cases(folder):
    """Lay phantoms out as BraTS is, with another contrast for each sequence."""
    for case in range(4):
        slices = hf.make_phantoms(2, size=64, random_state=case).images
        volumes = {m: [np.asarray(s) ** (i + 1) for s in slices] for i, m in enumerate(MODALITIES)}
        (folder / f"case{case}").mkdir(parents=True, exist_ok=True)
        for name, stack in (volumes | {"seg": [s.mask for s in slices]}).items():
            volume = nibabel.Nifti1Image(np.float32(stack).T, np.diag([-1, -1, 1, 1]))
            nibabel.save(volume, folder / f"case{case}" / f"case{case}_{name}.nii.gz")
    return folder


folder = sys.argv[1] if sys.argv[1:] else write_phantom_cases(Path("phantom-brats"))
for modality in MODALITIES:
    data = hf.load_dataset(folder, modality=modality)
    model = hf.make_recipe("hybrid", backbone="resnet18")
    result = hf.evaluate(model, data.images, data.target, groups=data.groups, cv=4)
    value, low, high = result.metrics.loc["accuracy"]
    print(f"{modality}: {value:.1%} ({low:.1%} to {high:.1%}) on {data}")
