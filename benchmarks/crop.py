"""Measure what cropping to the head does to the accuracy of the VGG16 hybrid recipe."""

from common import accuracy, interval, parser
from sklearn.model_selection import PredefinedSplit
from sklearn.pipeline import make_pipeline

import hybridfeat as hf

if __name__ == "__main__":
    options = parser(__doc__).parse_args()
    recipe = hf.make_recipe("hybrid", backbone="vgg16", cache=options.cache)
    models = {"whole": recipe, "cropped": make_pipeline(hf.HeadCrop(), recipe)}
    for name in ("cheng", "tcia-lgg-flair"):
        data = hf.load_dataset(options.data / name)
        cv = PredefinedSplit(data.frame["fold"]) if "fold" in data.frame else 5
        result = hf.compare(models, data.images, data.target, groups=data.groups, cv=cv)
        gain = interval(*result.differences.loc["cropped", "whole", "accuracy"])
        print(
            f"{name}: whole {accuracy(result['whole'])}, cropped {accuracy(result['cropped'])}, gain {gain}",
            flush=True,
        )
