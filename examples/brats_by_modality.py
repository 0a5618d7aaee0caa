"""Find the slices with tumour in BraTS, from each sequence in turn and from all together.

Usage: python brats_by_modality.py [BRATS_FOLDER]
"""

import sys

import hybridfeat as hf

for modality in ["flair", "t2", "t1c", ["flair", "t2", "t1c"]]:
    if sys.argv[1:]:
        data = hf.load_dataset(sys.argv[1], modality=modality)
    else:
        data = hf.make_phantoms(8, n_slices=8, size=64, modality=modality, random_state=0)
    model = hf.make_recipe("hybrid", backbone="resnet18")
    value, low, high = hf.evaluate(model, data.images, data.target, cv=4).metrics.loc["accuracy"]
    print(f"{modality}: {value:.1%} ({low:.1%} to {high:.1%}) on {data.summary}")
