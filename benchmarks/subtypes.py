"""Measure the scan recipe on TCIA LGG's genomic clusters and grade, against MIRP's radiomics.

DATA is the collection in its kaggle_3m layout, with its data.csv.
"""

import argparse
import contextlib
import logging
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
from joblib import Memory
from sklearn.impute import SimpleImputer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

import hybridfeat as hf
from hybridfeat.io import object_array

BLOCKS = ("deep", "texture", "intensity", "shape")
CLINICAL = ["age_at_initial_pathologic", "gender"]
# These are all of the IBSI's families on voxels of 2 mm, and those that do the work of ours.
STANDARD = {
    "base_feature_families": [
        "li",
        "stat",
        "ih",
        "ivh",
        "glcm",
        "glrlm",
        "glszm",
        "gldzm",
        "ngtdm",
        "ngldm",
    ],
    "new_spacing": 2.0,
    "base_discretisation_method": "fixed_bin_number",
    "base_discretisation_n_bins": 32,
}
MORPHOLOGY = {"base_feature_families": "morphology"}  # All sequences share the mask, and so this.
WAVELETS = {
    "by_slice": True,
    "base_feature_families": "statistics",
    "filter_kernels": "separable_wavelet",
    "separable_wavelet_families": "db4",
    "separable_wavelet_set": ["lh", "hl", "hh"],
    "separable_wavelet_decomposition_level": [1, 2, 3],
    "separable_wavelet_rotation_invariance": False,
    "response_map_feature_families": "statistics",
}


def write_files(scan, folder):
    """Write a scan's sequences and its mask as NIfTI, which both libraries read."""
    images = {name: scan.to_nifti(name) for name in scan.sequences}
    images["mask"] = nibabel.Nifti1Image(np.uint8(scan.mask), scan.grid.affine)
    files = {name: f"{folder}/{scan.patient}_{name}.nii" for name in images}
    for name, image in images.items():
        image.to_filename(files[name])
    mask = files.pop("mask")
    return files, mask


def mirp_features(files, mask, settings):
    """Give MIRP's features of each sequence, which it standardises over the head's tissue."""
    import mirp

    shared = {
        "image_modality": "mr",
        "intensity_normalisation": "standardisation",
        "crop_around_roi": True,
        "crop_distance": 30.0,
    }
    rows = {}
    for name, file in files.items():
        with contextlib.redirect_stdout(None):  # It remarks on thick slices, also for 2-D filters.
            (table,) = mirp.extract_features(image=file, mask=mask, **shared, **settings)
        rows[name] = table.filter(regex="^(?!image_|sample_)").select_dtypes("number").iloc[0]
    return pd.concat(rows)


def mirp_row(scan, settings):
    with tempfile.TemporaryDirectory() as folder:
        return mirp_features(*write_files(scan, folder), settings)


def aucs(model, X, y, repeats, folds=10):
    """Give each repeat's AUC of each class against the rest, from pooled held-out probabilities."""
    rows = []
    for seed in range(repeats):
        cv = StratifiedKFold(folds, shuffle=True, random_state=seed)
        chances = cross_val_predict(model, X, y, cv=cv, method="predict_proba")
        rows.append(
            [roc_auc_score(y == c, p) for c, p in zip(np.unique(y), chances.T, strict=True)]
        )
    return np.array(rows)


def show(name, values):
    cells = (f"{column.mean():.2f} ({column.min():.2f} to {column.max():.2f})" for column in values)
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def show_tasks(name, model, X, data, repeats):
    """Score one model of the three clusters, one of each cluster against the rest, and grade."""
    grade = data.frame["neoplasm_histologic_grade"].to_numpy(float)
    graded = np.isfinite(grade)
    values = list(aucs(model, X, data.target, repeats).T[1:])
    values += [aucs(model, X, data.target == cluster, repeats)[:, 1] for cluster in "23"]
    show(name, [*values, aucs(model, X[graded], grade[graded], repeats)[:, 1]])


def accuracy(data, recipe, settings):
    tasks = partial(show_tasks, X=data.frame, data=data, repeats=settings.repeats)
    tasks("The scan recipe", recipe())
    tasks("With age and sex", recipe(clinical=CLINICAL))
    tasks("Age and sex alone", recipe(clinical=CLINICAL).set_params(features__blocks=()))


def ablation(data, recipe, settings):
    for block in BLOCKS:
        others = [other for other in BLOCKS if other != block]
        for name, blocks in {f"{block} alone": [block], f"Without {block}": others}.items():
            model = recipe().set_params(features__blocks=blocks)
            show_tasks(name.capitalize(), model, data.images, data, settings.repeats)


def peer(data, recipe, settings):
    features = Memory(settings.cache, verbose=0).cache(mirp_row)
    outlines = [
        features(s.select(["flair"]), MORPHOLOGY | {"new_spacing": 2.0}) for s in data.images
    ]
    rows = [outlines, *([features(s, own) for s in data.images] for own in (STANDARD, WAVELETS))]
    shape, standard, wavelets = (
        pd.DataFrame(own).replace([np.inf, -np.inf], np.nan).dropna(axis=1, how="all")
        for own in rows
    )
    is_intensity = standard.columns.get_level_values(1).str.match("(loc|stat|ih|ivh)_")
    blocks = [shape, standard.loc[:, is_intensity], standard.loc[:, ~is_intensity]]
    # Like ours, its blocks get equal weights, so that the many texture columns do not drown the rest.
    for name, parts in {"MIRP": blocks, "MIRP with wavelets": [*blocks, wavelets]}.items():
        fusion = hf.SerialFusion([part.shape[1] for part in parts], weights=[1] * len(parts))
        model, table = (
            make_pipeline(SimpleImputer(), fusion, recipe()["classifier"]),
            np.hstack(parts),
        )
        show_tasks(f"{name}, {table.shape[1]} features", model, table, data, settings.repeats)


def found(data, recipe, settings):
    """Train with masks in five folds, and test with them and without."""
    chances, dice = np.zeros((2, len(data), 3)), []
    for fit, held in StratifiedKFold(5, shuffle=True, random_state=0).split(
        data.images, data.target
    ):
        model = recipe().fit(data.images[fit], data.target[fit])
        bare = [scan.without_mask() for scan in data.images[held]]
        chances[:, held] = model.predict_proba(data.images[held]), model.predict_proba(bare)
        for scan, region in zip(data.images[held], hf.locate(model, bare), strict=True):
            outline = region.get_fdata() > 0
            dice.append(2 * (outline & scan.mask).sum() / (outline.sum() + scan.mask.sum()))
    for name, own in zip(["Given masks", "Found regions"], chances, strict=True):
        show(name, [np.array([roc_auc_score(data.target == c, own[:, int(c) - 1])]) for c in "23"])
    print(f"Dice of the found regions: mean {np.mean(dice):.2f}, median {np.median(dice):.2f}")


def chance(data, recipe, settings):
    random = np.random.default_rng(0)
    shuffled = (random.permutation(data.target == "2") for _ in range(20))
    show("20 permutations", [np.array([aucs(recipe(), data.images, y, 1)[0, 1] for y in shuffled])])
    # The controls are a random half of the patients, whose masks are taken away.
    is_patient = random.permutation(len(data)) % 2 == 0
    scans = [
        s if masked else s.without_mask() for s, masked in zip(data.images, is_patient, strict=True)
    ]
    show("Patients against controls", aucs(recipe(), object_array(scans), is_patient, 1, 3).T[1:])


def speed(data, recipe, settings):
    """Time both on one core, from the same NIfTI files, after one scan as a warm-up."""
    ours = hf.ScanFeatures(blocks=BLOCKS[1:], cache=False, n_jobs=1, device="cpu")
    ways = {
        "hybridfeat": lambda files, mask: ours.fit_transform([hf.read_scan(files, mask=mask)]),
        "MIRP's morphology": lambda files, mask: mirp_features(
            {"flair": files["flair"]}, mask, MORPHOLOGY
        ),
        "MIRP's statistics and wavelets": lambda files, mask: mirp_features(files, mask, WAVELETS),
    }
    seconds = []
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        warm_up, *scans = (write_files(scan, folder) for scan in data.images[: settings.scans + 1])
        for name, extract in ways.items():
            extract(*warm_up)
            start = time.perf_counter()
            for scan in scans:
                extract(*scan)
            seconds.append((time.perf_counter() - start) / len(scans))
            print(f"{name}: {seconds[-1]:.2f} s a scan", flush=True)
    print(f"{sum(seconds[1:]) / seconds[0]:.1f} times as fast")
    print(f"{seconds[2] / seconds[0]:.1f} times as fast as statistics and wavelets alone")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (accuracy, ablation, peer, found, chance, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--cache", help="a folder that keeps features between runs")
    parser.add_argument("--repeats", type=int, default=3, help="of the ten folds")
    parser.add_argument("--scans", type=int, default=10, help="how many to time")
    settings = parser.parse_args()
    logging.disable(logging.WARNING)
    warnings.filterwarnings("ignore", module="mirp")
    table = settings.data / "data.csv"
    data = hf.load_dataset(settings.data, unit="scan", table=table, label="COCCluster")
    print(data.summary)
    print("| AUC | 2, of three | 3, of three | 2 or not | 3 or not | Grade |")
    for name in settings.parts:
        parts[name](data, partial(hf.make_recipe, "scan", cache=settings.cache or True), settings)
