"""Compare the cae-hybrid recipe with texture and radiomics, on the same five folds of three sets.

Cheng has its official folds, LGG has folds by patient, and Sartaj has folds that keep copies
together. Each fold trains its own autoencoder. On one core, it takes about half an hour.
"""

from common import accuracy, interval, parser
from sklearn.model_selection import PredefinedSplit

import hybridfeat as hf

FOLDERS = {"cheng": "cheng", "lgg": "tcia-lgg-flair", "sartaj": "sartaj"}
RECIPES = ("texture", "radiomics", "cae-hybrid")

if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--only", nargs="+", choices=FOLDERS, default=list(FOLDERS))
    options = arguments.parse_args()
    for name in options.only:
        data = hf.load_dataset(options.data / FOLDERS[name])
        folds = PredefinedSplit(data.frame["fold"]) if name == "cheng" else 5
        models = {recipe: hf.make_recipe(recipe, cache=options.cache) for recipe in RECIPES}
        comparison = hf.compare(models, data.images, data.target, groups=data.groups, cv=folds)
        print(f"{name}: {data.summary}")
        for recipe, result in comparison.evaluations.items():
            print(f"  {recipe}: {accuracy(result)}")
        for recipe in RECIPES[:-1]:
            gain = comparison.differences.loc["cae-hybrid", recipe, "accuracy"]
            print(f"  cae-hybrid less {recipe}, paired: {interval(*gain)}", flush=True)
