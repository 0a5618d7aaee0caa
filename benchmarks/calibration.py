"""Set confidence against accuracy on new patients, for shuffled slices fitted with no groups."""

import numpy as np
from common import parser
from sklearn.model_selection import PredefinedSplit
from sklearn.pipeline import make_pipeline

import hybridfeat as hf

if __name__ == "__main__":
    options = parser(__doc__).parse_args()
    data = hf.load_dataset(options.data / "cheng")
    data = data[np.random.default_rng(0).permutation(len(data))]
    features = hf.HybridFeatures("drop", cache=options.cache)
    models = {
        "the texture recipe": hf.make_recipe("texture", cache=options.cache),
        "a plain pipeline, SVMClassifierCV": make_pipeline(features, hf.SVMClassifierCV()),
        "a plain pipeline, SVMClassifier": make_pipeline(features, hf.SVMClassifier()),
    }
    for name, model in models.items():
        confidence, right, inner = [], [], []
        for train, test in PredefinedSplit(data.frame["fold"]).split():
            model.fit(data.images[train], data.target[train])
            confidence += list(model.predict_proba(data.images[test]).max(1))
            right += list(model.predict(data.images[test]) == data.target[test])
            inner.append(getattr(model[-1], "best_score_", np.nan))
        print(
            f"{name}: confidence {np.mean(confidence):.1%}, accuracy {np.mean(right):.1%}, "
            f"best_score_ {np.mean(inner):.1%}"
        )
