"""Predict one label per patient from whole scans, and see what the images add to age and sex.

Usage: python patient_study.py [FOLDER TABLE LABEL CLINICAL_COLUMN...]
"""

import sys

import hybridfeat as hf

if sys.argv[1:]:
    folder, table, label, *clinical = sys.argv[1:]
    data, folds = hf.load_dataset(folder, unit="scan", table=table, label=label), 10
else:
    data, folds = hf.make_phantoms(12, n_slices=8, size=48, unit="scan", random_state=0), 3
    clinical = ["age", "sex"]
print(data)

result = hf.evaluate(hf.make_recipe("scan", clinical=clinical), data.frame, data.target, cv=folds)
print(result)
print(result.importance.loc["sequence"])
result.write("patient-study")
