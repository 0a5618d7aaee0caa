"""The pretrained weights that a model rests on: recorded when it is saved, checked when loaded."""

import functools
import hashlib
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from .._walk import in_use
from ..deep._backbone import Backbone
from ..io._files import file_digest
from ..io._output import replacing

Record = dict[str, Any]


@functools.cache
def _unpacked() -> tempfile.TemporaryDirectory[str]:
    """Where embedded weights lie until the process ends."""
    return tempfile.TemporaryDirectory(prefix="hybridfeat-")


def _users(model: Any) -> list[Any]:
    return [part for part in in_use(model) if isinstance(getattr(part, "backbone", None), str)]


def _sample(backbone: Backbone) -> list[float]:
    """Give a few random weights, which show whether a seed still gives the same network."""
    last = [weight for weight in backbone.load().parameters() if weight.ndim > 1][-1]
    return last.flatten()[:8].tolist()


def record_weights(model: Any, archive: ZipFile, embed: bool) -> list[Record]:
    """Describe each network's weights. Those that came embedded stay embedded."""
    records: list[Record] = []
    for part in _users(model):
        backbone = Backbone.of(part)
        record: Record = {"backbone": backbone.model}
        if (file := backbone.file) is None:
            record["random"] = _sample(backbone)
        else:
            record["sha256"] = file_digest(file)
            part.weights = backbone.weights
            if embed or Path(file).parent == Path(_unpacked().name):
                record["member"] = member = f"weights/{record['sha256']}{Path(file).suffix}"
                part.weights = member
                if member not in archive.namelist():
                    archive.write(file, member)
        records.append(record)
    return records


def restore_weights(
    model: Any, records: list[Record], archive: ZipFile, offered: Sequence[str]
) -> None:
    """Point each network at weights with the recorded checksum, or raise ``OSError``."""
    if absent := [file for file in offered if not os.path.isfile(file)]:
        raise FileNotFoundError(f"weights={absent[0]!r} is not a file.")
    found = {file_digest(file): file for file in offered}
    for part, record in zip(_users(model), records, strict=True):
        name = record["backbone"]
        if "random" in record:
            if not np.allclose(_sample(Backbone.of(part)), record["random"], atol=1e-6):
                raise OSError(
                    f"The model used {name} with random weights, and these versions of torch and "
                    "timm draw others. Install those that read_model_info lists."
                )
        elif "member" in record:
            part.weights = _unpack(archive, record["member"])
        elif record["sha256"] in found:
            part.weights = found[record["sha256"]]
        else:
            _check(part, name, record["sha256"])


def _unpack(archive: ZipFile, member: str) -> str:
    content = archive.read(member)
    path = Path(_unpacked().name, hashlib.sha256(content).hexdigest() + Path(member).suffix)
    if not path.exists():
        with replacing(path) as temporary:
            temporary.write_bytes(content)
    return str(path)


def _check(part: Any, name: str, digest: str) -> None:
    mend = (
        f"Pass the file whose SHA-256 begins {digest[:12]} as weights (--weights), or save the "
        "model with its weights embedded."
    )
    if part.weights != "pretrained" and not os.path.isfile(part.weights):
        raise FileNotFoundError(f"The model's {name} weights, {part.weights}, are missing. {mend}")
    if (file := Backbone.of(part).file) is None or file_digest(file) != digest:
        raise OSError(f"{file} is not the {name} weights that the model was trained with. {mend}")
