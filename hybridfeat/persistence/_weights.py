"""The pretrained weights that a model rests on: listed on saving, and found on loading."""

import functools
import hashlib
import os
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from ..io import absolute, file_digest, replacing

WeightsRecord = dict[str, Any]  # This is one entry of the header's list "weights".


@functools.cache
def _unpacked() -> tempfile.TemporaryDirectory[str]:
    """Give the folder where embedded weights lie until the process ends."""
    return tempfile.TemporaryDirectory(prefix="hybridfeat-")


def _sample(backbone: Any) -> list[float]:
    """Give a few random weights, which show whether a seed still gives the same network."""
    last = [weight for weight in backbone.load().parameters() if weight.ndim > 1][-1]
    return last.flatten()[:8].tolist()


def record_weights(networks: Sequence[Any], archive: ZipFile, embed: bool) -> list[WeightsRecord]:
    """Describe the weights of estimators that have a backbone. Embedded ones stay embedded."""
    records = []
    for part in networks:
        backbone = part.backbone_.verified()
        record: WeightsRecord = {"backbone": backbone.model}
        if (file := backbone.file) is None:
            record |= {"seed": backbone.seed, "size": backbone.size, "random": _sample(backbone)}
        else:
            record["sha256"] = backbone.checksum
            if embed or Path(file).parent == Path(_unpacked().name):
                record["member"] = member = f"weights/{backbone.checksum}{Path(file).suffix}"
                part.backbone_ = replace(backbone, weights=member)
                if member not in archive.namelist():
                    archive.write(file, member)
            part.weights = part.backbone_.weights
        records.append(record)
    return records


def find_weights(
    records: Sequence[WeightsRecord], archive: ZipFile, offered: Sequence[Any]
) -> dict[str, str]:
    """Give the files that are embedded, or that the user offers, by their checksums."""
    if absent := [file for file in map(absolute, offered) if not os.path.isfile(file)]:
        raise FileNotFoundError(f"weights={absent[0]!r} is not a file.")
    places = {file_digest(file): file for file in map(absolute, offered)}
    return places | {r["sha256"]: _unpack(archive, r["member"]) for r in records if "member" in r}


def _unpack(archive: ZipFile, member: str) -> str:
    content = archive.read(member)
    path = Path(_unpacked().name, hashlib.sha256(content).hexdigest() + Path(member).suffix)
    if not path.exists():
        with replacing(path) as temporary:
            temporary.write_bytes(content)
    return str(path)


def attach_weights(part: Any, places: dict[str, str]) -> None:
    """Point a loaded estimator at weights with the checksum of its fit, or raise ``OSError``."""
    if (backbone := part.backbone_).checksum:
        part.weights = places.get(backbone.checksum, backbone.weights)
        part.backbone_ = replace(backbone, weights=part.weights).verified()
        part.remember_params()


def check_random_weights(records: Sequence[WeightsRecord]) -> None:
    """Refuse a model whose random weights cannot be drawn again."""
    for record in (record for record in records if "random" in record):
        from ..deep import Backbone

        backbone = Backbone(record["backbone"], None, record["seed"], record["size"])
        if not np.allclose(_sample(backbone), record["random"], atol=1e-6):
            raise OSError(
                f"The model used {backbone.model} with random weights, and these versions of torch "
                "and timm draw others. Install those that read_model_info lists."
            )
