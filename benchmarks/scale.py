"""Measure listing, extraction memory and the search for copies at ten times the usual size (Linux)."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import timed
from PIL import Image

import hybridfeat as hf

# Each measurement has a process of its own, since a peak cannot be reset.
PROGRAM = """
import re, sys, time, hybridfeat as hf
def peak(): return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024
data = hf.load_dataset(sys.argv[1])
def work(data): {}
work(data[:16])
before, start = peak(), time.perf_counter()
work(data[: int(sys.argv[2])])
print(time.perf_counter() - start, peak(), peak() - before)
"""


def measure(work, folder, count):
    """Give the seconds, the peak memory and its rise in MB."""
    output = subprocess.check_output(
        [sys.executable, "-c", PROGRAM.format(work), folder, str(count)]
    )
    return map(float, output.split())


def write_pictures(folder, count):
    """Write look-alike phantoms, five to a patient. Every tenth is a flipped copy of the last."""
    for start in range(0, count, 1000):
        images = [s.source for s in hf.make_phantoms(200, random_state=start).images]
        for i, pixels in enumerate(images):
            Image.fromarray(images[i - 1][::-1] if i % 10 == 9 else pixels).save(
                folder / f"{start + i}.jpg"
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        pictures, links = Path(temporary, "pictures"), Path(temporary, "links")
        pictures.mkdir()
        write_pictures(pictures, 30_000)
        for i in range(100_000):
            (links / "ab"[i % 2]).mkdir(parents=True, exist_ok=True)
            os.link(pictures / f"{i % 30_000}.jpg", links / "ab"[i % 2] / f"{i}.jpg")
        data, seconds = timed(hf.load_dataset, links)
        print(f"Listed {len(data):,} pictures in {seconds:.1f} s", flush=True)

        for count in (3000, 30_000):
            work = f"hf.export_features(hf.TextureFeatures(cache=False), data, {temporary + '/f.npz'!r})"
            seconds, peak, _ = measure(work, pictures, count)
            size = np.load(f"{temporary}/f.npz")["features"].nbytes / 2**20
            print(
                f"Texture of {count:,}: {seconds:.0f} s, peak {peak:.0f} MB, features {size:.0f} MB",
                flush=True,
            )

        work = "assert len(set(hf.find_duplicates(data.images))) == len(data) - len(data) // 10"
        seconds, _, rise = measure(work, pictures, 30_000)
        vgg = hf.DeepFeatures("vgg16", weights="random", cache=False)
        vgg.transform(data.images[:2])
        estimate = timed(vgg.transform, data.images[:100])[1] * 300
        print(
            f"Copies among 30,000: {seconds:.0f} s, {rise:.0f} MB more; VGG16 takes {estimate / seconds:.0f} times as long"
        )
