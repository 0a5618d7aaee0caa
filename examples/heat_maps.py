"""Show where the lesion recipe looks, on patients that it did not train on.

Usage: python heat_maps.py [DATA]
"""

import sys

import numpy as np
from matplotlib import pyplot

import hybridfeat as hf

phantoms = not sys.argv[1:]
data = (
    hf.make_phantoms(24, n_slices=2, random_state=0) if phantoms else hf.load_dataset(sys.argv[1])
)
result = hf.evaluate(hf.make_recipe("lesion"), data.images, data.target, groups=data.groups, cv=2)

held_out = result.predictions.query("fold == 0").drop_duplicates("group").head(5)
figure, axes = pyplot.subplots(1, len(held_out), figsize=(9, 2.1), layout="constrained")
for ax, (row, case) in zip(np.atleast_1d(axes), held_out.iterrows(), strict=True):
    (heat,) = hf.locate(result.models[0], [data.images[row]])
    hf.plot_heat_map(data.images[row], heat, ax=ax)
    ax.set_title(f"{case['true']}, predicted {case['predicted']}", fontsize=8)
figure.savefig("heat_maps.png", dpi=100)
print("Wrote heat_maps.png. Orange is the heat map; the outline is the mask.")
