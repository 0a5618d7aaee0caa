"""Run GridSearchCV over sigma. Each image passes through the network once.

Usage: python search_sigma.py [DATA]
"""

import sys

import numpy as np
from sklearn.model_selection import GridSearchCV, StratifiedGroupKFold

import hybridfeat as hf

data = hf.load_dataset(sys.argv[1]) if sys.argv[1:] else hf.make_phantoms(12, random_state=0)
groups = hf.find_duplicates(data.images) if data.groups is None else data.groups
model = hf.make_recipe("hybrid", backbone="resnet18", classifier=hf.SVMClassifier())
grid = {"classifier__sigma": np.arange(2, 20) / 10}

search = GridSearchCV(model, grid, cv=StratifiedGroupKFold(3))
search.fit(data.images, data.target, groups=groups)
print(search.best_params_)
hf.plot_sigma(search).figure.savefig("sigma.png")

# best_score_ chose the sigma, so it flatters. This scores the whole search on unseen patients.
print(hf.evaluate(search, data.images, data.target, groups=data.groups, cv=3))
