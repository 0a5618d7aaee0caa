"""Time a study of whole scans at one size and at ten times it, from the shell and in Python.

The scans are phantoms. The commands share a cache folder, so the first that needs the network's
maps pays for them. Python's figures then show the rest, without start-up.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import nibabel
import numpy as np
from common import timed

import hybridfeat as hf


def write_cohort(folder, count):
    cohort = hf.make_phantoms(count, n_slices=8, size=128, unit="scan", random_state=0)
    for scan in cohort.images:
        (own := folder / scan.patient).mkdir(parents=True)
        scan.to_nifti().to_filename(own / f"{scan.patient}_flair.nii.gz")
        mask = nibabel.Nifti1Image(np.uint8(scan.mask), scan.grid.affine)
        mask.to_filename(own / f"{scan.patient}_seg.nii.gz")
    table = cohort.frame[["patient", "age", "sex", "site"]].assign(grade=cohort.target)
    table.to_csv(folder / "clinical.csv", index=False)


def from_the_shell(folder):
    slices, scans = "mri", "mri --table mri/clinical.csv --label grade"
    commands = {
        "audit": f"audit {slices}",
        "evaluate, lesion": f"evaluate {slices} --folds 3 --out slices",
        "train, lesion": f"train {slices} --no-score --out lesion.hf",
        "predict, lesion": "predict lesion.hf mri --out slices.csv",
        "predict, with heat maps": "predict lesion.hf mri --out slices.csv --heat-maps heat",
        "extract, scan": f"extract {scans} --out features.csv",
        "evaluate, scan": f"evaluate {scans} --clinical age,sex --by site --out scans",
        "train, scan": f"train {scans} --out scan.hf",
        "predict, scan": "predict scan.hf mri --out scans.csv",
    }
    for name, text in commands.items():
        cache = [] if name == "audit" else ["--cache", "cache"]
        command = [sys.executable, "-m", "hybridfeat", *text.split(), *cache]
        yield f"`{name}`", timed(subprocess.check_output, command, cwd=folder)[1]


def in_python(folder):
    cache, table = folder / "cache", {"table": folder / "mri/clinical.csv", "label": "grade"}
    scans, seconds = timed(hf.load_dataset, folder / "mri", unit="scan", **table)
    yield "load_dataset", seconds
    model = hf.load(folder / "lesion.hf", cache=cache)
    yield "predict_table, lesion", timed(hf.predict_table, model, list(scans.images))[1]
    yield "locate, lesion", timed(hf.locate, model, list(scans.images))[1]
    result, seconds = timed(
        hf.evaluate, hf.make_recipe("scan", cache=cache), scans.images, scans.target
    )
    yield "evaluate, scan", seconds
    yield "Its report, with importance", timed(result.write, folder / "report")[1]


def measure(count):
    with tempfile.TemporaryDirectory() as temporary:
        write_cohort((folder := Path(temporary)) / "mri", count)
        return dict(from_the_shell(folder)) | dict(in_python(folder))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--counts", type=int, nargs="+", default=[12, 120], help="of scans")
    counts = parser.parse_args().counts
    columns = [measure(count) for count in counts]
    print(f"| Seconds | {' | '.join(f'{count} scans' for count in counts)} |")
    print("|---" * (1 + len(counts)) + "|")
    for name in columns[0]:
        print(f"| {name} | {' | '.join(f'{column[name]:.1f}' for column in columns)} |")
