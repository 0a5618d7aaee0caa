"""The model file: a zip archive of a JSON header, a skops dump and any embedded weights."""

import copy
import json
import os
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pickle import PicklingError
from types import GeneratorType
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted
from torch import nn

from .._engine.base import DEFAULTS, ImageEstimator
from .._versions import library_versions
from .._walk import everything
from ..classifiers import SVMClassifier
from ..io._output import check_writable, replacing
from ..io._slice import PathLike
from ._trust import check_trees, drop_search_trees, trusted_names
from ._weights import record_weights, restore_weights

FORMAT = 1
_HEADER, _MODEL = "hybridfeat.json", "model.skops"


def save(
    model: BaseEstimator,
    path: PathLike,
    *,
    embed_weights: bool = False,
    about: Mapping[str, Any] | None = None,
    trusted: Sequence[Any] = (),
) -> None:
    """Write a fitted model to one file, which appears whole or not at all.

    Parameters
    ----------
    model : estimator
        A recipe, or any pipeline or search of hybridfeat's and scikit-learn's estimators.
    path : path
    embed_weights : bool
        Whether to copy the pretrained weights into the file. Otherwise it has their checksum.
    about : dict, optional
        Any notes that JSON can hold. ``read_model_info`` gives them back.
    trusted : list of classes, functions or their full names
        Those of your own that the model uses. ``load`` must be given them too.
    """
    import skops.io

    if not isinstance(model, BaseEstimator):
        raise TypeError(
            f"model must be an estimator, got {type(model).__name__}: save(model, path)."
        )
    check_is_fitted(model)
    check_writable(path)
    model = _portable(model)
    with replacing(path) as temporary, ZipFile(temporary, "w", strict_timestamps=False) as archive:
        weights = record_weights(model, archive, embed_weights)
        try:
            content = skops.io.dumps(model)
        except (TypeError, PicklingError) as error:
            raise ValueError(f"The model holds something that is not data: {error}") from error
        if unknown := _untrusted(content, trusted):
            raise ValueError(
                f"The model holds {unknown}, which load does not trust by default. Pass those "
                "names as trusted=[...] to both save and load. A lambda cannot be saved."
            )
        header = {"format": FORMAT, "versions": library_versions(), "weights": weights}
        header["about"] = dict(about or {})
        archive.writestr(_HEADER, json.dumps(header, indent=2, default=_jsonable))
        archive.writestr(_MODEL, content)


def load(
    path: PathLike,
    *,
    weights: PathLike | Sequence[PathLike] | None = None,
    trusted: Sequence[Any] = (),
    **settings: Any,
) -> Any:
    """Read a model that ``save`` wrote. No code in the file is run.

    Parameters
    ----------
    path : path
    weights : path or list of paths, optional
        Local files of the pretrained weights, if they are not where they were. They are matched
        by checksum.
    trusted : list of classes, functions or their full names
        As for ``save``.
    **settings
        Any of ``device``, ``cache``, ``n_jobs`` and ``verbose``, for all of the model's parts.
        Those that it was trained with are not kept.
    """
    import skops.io

    if unknown := set(settings) - set(_LOCAL):
        raise TypeError(f"load takes {', '.join(_LOCAL)} as settings, not {unknown.pop()}.")
    files = [weights] if isinstance(weights, str | os.PathLike) else weights or []
    with _opened(path) as (archive, header):
        with _damage(path):
            content = archive.read(_MODEL)
            refused = _untrusted(content, trusted)
        if refused:
            raise ValueError(
                f"{path} asks for {refused}, which is not part of a hybridfeat model. Pass it as "
                "trusted=[...] only if you know that code."
            )
        with _damage(path):
            model = skops.io.loads(content, trusted_names(trusted))
            check_trees(model)
        _set_local(model, settings)
        offered = [os.path.abspath(os.path.expanduser(file)) for file in files]
        restore_weights(model, header["weights"], archive, offered)
    return model


def read_model_info(path: PathLike) -> dict[str, Any]:
    """Give a model file's "format", "versions", "weights" and "about", without loading it."""
    with _opened(path) as (_, header):
        return header


# What belongs to a machine, and not to a model. A file must not name a folder to write to.
_LOCAL = {name: DEFAULTS[name] for name in ("device", "cache", "n_jobs", "verbose")}
# Parameters that a file holds in a simpler form. A generator of splits is spent by the fit.
_PLAIN: dict[Any, Callable[[Any], Any]] = {
    os.PathLike: os.fspath,
    pd.Index | range: list,
    GeneratorType: lambda _: [],
}


def _set_local(model: Any, settings: Mapping[str, Any]) -> None:
    for part in everything(model):
        if isinstance(part, ImageEstimator):
            part.__dict__.update(_LOCAL | dict(settings))
        elif isinstance(part, Pipeline):
            part.memory = None


def _portable(model: Any) -> Any:
    """Give a copy that holds data alone."""
    for part in everything(model):
        if isinstance(part, nn.Module):
            raise ValueError(
                "A backbone that is a torch module is code, which a model file cannot hold. Use a "
                "backbone's name with weights=FILE, or store this model with pickle."
            )
        if isinstance(part, SVMClassifier) and hasattr(part, "machine_"):
            part._slope()  # after calibration, it lets go of its training rows
    plain = {
        id(part): convert(part)
        for part in everything(model)
        for kind, convert in _PLAIN.items()
        if isinstance(part, kind)
    }
    model = copy.deepcopy(model, plain)  # the copy takes these in place of the originals
    _set_local(model, {})
    drop_search_trees(model)
    return model


def _jsonable(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def _untrusted(content: bytes, trusted: Sequence[Any]) -> str:
    import skops.io

    names = set(skops.io.get_untrusted_types(data=content)) - set(trusted_names(trusted))
    return ", ".join(sorted(names))


def _damaged(path: PathLike, cause: object) -> ValueError:
    return ValueError(f"{path} is damaged ({cause}). Copy it again, or save the model anew.")


@contextmanager
def _damage(path: PathLike) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # malformed content can fail in any way
        raise _damaged(path, error) from error


@contextmanager
def _opened(path: PathLike) -> Iterator[tuple[ZipFile, dict[str, Any]]]:
    foreign = ValueError(
        f"{path} is not a hybridfeat model. Make one with hybridfeat.save or hybridfeat train."
    )
    with open(os.path.expanduser(path), "rb") as file:
        if file.read(2) != b"PK":
            raise foreign
        with _damage(path):
            archive = ZipFile(file)
        if not {_HEADER, _MODEL} & set(archive.namelist()):
            raise foreign
        with _damage(path):
            header = json.loads(archive.read(_HEADER))
            newer = header["format"] > FORMAT
        if newer:
            raise ValueError(
                f"{path} is in format {header['format']}, which is newer than this hybridfeat's "
                f"{FORMAT}. Upgrade hybridfeat."
            )
        try:
            yield archive, header
        except (BadZipFile, KeyError, EOFError, RuntimeError, zlib.error) as error:
            raise _damaged(path, error) from error
