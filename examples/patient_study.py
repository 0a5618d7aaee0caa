"""Predict one label per patient from whole scans, and see what the images add to age and sex.

Usage: python patient_study.py [FOLDER TABLE LABEL CLINICAL_COLUMN...]
"""

import sys

import hybridfeat as hf

if sys.argv[1:]:
    folder, table, label, *clinical = sys.argv[1:]
    data, options = hf.load_dataset(folder, unit="scan", table=table, label=label), {}
else:
    data = hf.make_phantoms(12, n_slices=6, size=48, unit="scan", random_state=0)
    clinical, options = ["age", "sex"], {"cv": 3, "repeats": 1, "pos_label": "high"}
print(data)

model = hf.make_recipe("scan", clinical=clinical)
result = hf.evaluate(model, data.frame, data.target, **options)
print(result)
print(result.importance.loc["sequence"])
result.write("patient-study")
