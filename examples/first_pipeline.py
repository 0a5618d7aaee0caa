"""Evaluate a first pipeline by patient, then train and save it.

Usage: python first_pipeline.py [DATA]
"""

import sys

from sklearn.pipeline import Pipeline

import hybridfeat as hf

data = hf.load_dataset(sys.argv[1]) if sys.argv[1:] else hf.make_phantoms(12, random_state=0)
features = hf.HybridFeatures(hf.DeepFeatures("resnet18"))
model = Pipeline([("features", features), ("classifier", hf.SVMClassifier())])

result = hf.evaluate(model, data.images, data.target, groups=data.groups, cv=3)
print(result)
result.to_html("report.html")

model.fit(data.images, data.target, classifier__groups=data.groups)
hf.save(model, "model.hf")
print(hf.load("model.hf").predict_proba(data.images[:3]))
