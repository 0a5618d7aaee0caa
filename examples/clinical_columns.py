"""Classify from an image and clinical columns together.

Usage: python clinical_columns.py [MANIFEST]   (with the further columns age and sex)
"""

import sys

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import hybridfeat as hf

if sys.argv[1:]:
    data = hf.load_dataset(sys.argv[1])
    table = data.frame[["age", "sex"]]
else:
    data, random = hf.make_phantoms(12, random_state=0), np.random.default_rng(0)
    age, sex = random.integers(20, 80, 12), random.choice(["F", "M"], 12)
    table = data.frame[[]].assign(age=age.repeat(5), sex=sex.repeat(5))

columns = ColumnTransformer(
    [
        ("mri", hf.HybridFeatures(hf.DeepFeatures("resnet18")), "image"),
        ("age", StandardScaler(), ["age"]),
        ("sex", OneHotEncoder(handle_unknown="ignore"), ["sex"]),
    ],
    # The image's columns have a variance of 1 in all, so one unweighted column would match them.
    transformer_weights={"age": 0.3, "sex": 0.3},
)
model = make_pipeline(columns, hf.SVMClassifierCV())
print(hf.evaluate(model, table.assign(image=data.images), data.target, groups=data.groups, cv=3))
