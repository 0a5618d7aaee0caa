"""The model file: a zip archive of a JSON header, a skops dump and any embedded weights."""

import copy
import io
import json
import os
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pickle import PicklingError
from types import GeneratorType
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
import pandas as pd
import sklearn
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted
from torch import nn

from ..engine import SETTINGS, ImageEstimator, library_versions
from ..io import PathLike, check_writable, replacing
from . import _format1, _old_sklearn
from ._migrations import TooNew, migrate
from ._objects import everything, rewrite
from ._trust import check_trees, drop_search_trees, trusted_names
from ._types import from_record, is_record, to_record
from ._weights import attach_weights, check_random_weights, find_weights, record_weights

FORMAT = 2
_HEADER, _MODEL = "hybridfeat.json", "model.skops"
Redirect = Callable[[dict[str, Any]], dict[str, Any]]  # It changes one node of a skops schema.


def save(
    model: BaseEstimator,
    path: PathLike,
    *,
    embed_weights: bool = False,
    about: Mapping[str, Any] | None = None,
    score: Mapping[str, Any] | None = None,
    trusted: Sequence[Any] = (),
) -> None:
    """Write a fitted model to one file, which appears whole or not at all.

    Parameters
    ----------
    model : estimator
        A recipe, or any pipeline or search of hybridfeat's and scikit-learn's estimators.
    path : path-like
    embed_weights : bool
        Whether to copy the pretrained weights into the file. Otherwise it has their checksum.
    about : dict, optional
        Any notes that JSON can hold. ``read_model_info`` gives them back.
    score : dict, optional
        How the model did on held-out patients, such as ``{"auc": 0.86}``. It is given back too.
    trusted : list of classes, functions or their full names
        Those of your own that the model uses. ``load`` must be given them too.

    Examples
    --------
    >>> save(model, "model.hf")  # doctest: +SKIP
    >>> load("model.hf").predict(images)  # doctest: +SKIP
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
        weights = record_weights(_networks(model), archive, embed_weights)
        try:
            content = skops.io.dumps(rewrite(model, to_record))
        except (TypeError, PicklingError) as error:
            raise ValueError(f"The model holds something that is not data: {error}") from error
        if unknown := _untrusted(content, trusted):
            raise ValueError(
                f"The model holds {unknown}, which load does not trust by default. Pass those "
                "names as trusted=[...] to both save and load. A lambda cannot be saved."
            )
        header = {"format": FORMAT, "versions": library_versions(), "weights": weights}
        header["about"] = dict(about or {})
        header["score"] = None if score is None else dict(score)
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
    path : path-like
    weights : path-like or list of paths, optional
        Local files of the pretrained weights, if they are not where they were. They are matched
        by checksum.
    trusted : list of classes, functions or their full names
        As for ``save``.
    **settings
        Any of ``device``, ``cache``, ``n_jobs`` and ``verbose``, for all of the model's parts.
        Those that it was trained with are not kept.
    """
    if unknown := set(settings) - set(_LOCAL):
        raise TypeError(f"load takes {', '.join(_LOCAL)} as settings, not {unknown.pop()}.")
    files = [weights] if isinstance(weights, str | os.PathLike) else weights or []
    with _opened(path) as (archive, header):
        model = _read_dump(path, archive, header, trusted)
        places = find_weights(header["weights"], archive, files)
        with _damage(path, but=(OSError, TooNew)):
            if header["format"] == 1:
                model = _format1.to_records(model, header, places)
            model = rewrite(model, _brought_up_to_date)
            check_trees(model)
        check_random_weights(header["weights"])
    for part in _networks(model):
        attach_weights(part, places)
    _set_local(model, settings)
    return model


def _read_dump(
    path: PathLike, archive: ZipFile, header: dict[str, Any], trusted: Sequence[Any]
) -> Any:
    import skops.io
    from skops.io.exceptions import UntrustedTypesFoundException

    with _damage(path):
        content = archive.read(_MODEL)
        saved_with = header["versions"]["scikit-learn"]
        redirects: list[Redirect] = []
        if header["format"] == 1:
            redirects.append(_format1.redirect)
            trusted = [*trusted, *_format1.STAND_INS]
        if saved_with != sklearn.__version__:
            redirects.append(_old_sklearn.redirect)
            trusted = [*trusted, _old_sklearn.OldTree]
        if redirects:
            content = _redirected(content, redirects)
    try:
        with suppress(UntrustedTypesFoundException):
            return skops.io.loads(content, trusted_names(trusted))
    except Exception as error:  # Malformed content can fail in any way.
        if saved_with == sklearn.__version__:
            raise _damaged(path, error) from error
        raise ValueError(
            f"{path} was saved with scikit-learn {saved_with}, and {sklearn.__version__} cannot "
            f"read it ({error}). Install scikit-learn=={saved_with}, or train the model again."
        ) from error
    raise ValueError(
        f"{path} asks for {_untrusted(content, trusted)}, which is not part of a hybridfeat model. "
        "Pass it as trusted=[...] only if you know that code."
    )


def _redirected(dump: bytes, redirects: list[Redirect]) -> bytes:
    """Give a skops dump in which each node of the schema has passed through the ``redirects``."""

    def changed(node: dict[str, Any]) -> dict[str, Any]:
        for redirect in redirects:
            node = redirect(node)
        return node

    with ZipFile(io.BytesIO(dump)) as old, ZipFile(result := io.BytesIO(), "w") as new:
        for name in old.namelist():
            content = old.read(name)
            if name == "schema.json":
                content = json.dumps(json.loads(content, object_hook=changed)).encode()
            new.writestr(name, content)
    return result.getvalue()


def _brought_up_to_date(thing: Any) -> Any:
    return from_record(migrate(thing)) if is_record(thing) else _old_sklearn.update(thing)


def _networks(model: Any) -> list[Any]:
    """List the fitted estimators that rest on a backbone."""
    estimators = (part for part in everything(model) if isinstance(part, ImageEstimator))
    return [part for part in estimators if hasattr(part, "backbone_")]


def read_model_info(path: PathLike) -> dict[str, Any]:
    """Give a model file's "format", "versions", "weights", "about" and "score". No model loads."""
    with _opened(path) as (_, header):
        return {"score": None} | header


# What belongs to a machine, and not to a model. A file must not name a folder to write to.
_LOCAL = {name: SETTINGS[name] for name in ("device", "cache", "n_jobs", "verbose")}
# Parameters that a file holds in a simpler form. A generator of splits is spent by the fit.
_PLAIN: dict[Any, Callable[[Any], Any]] = {
    os.PathLike: os.fspath,
    pd.Index: list,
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
        if isinstance(part, ImageEstimator) and part.__sklearn_is_fitted__():
            part.check_unchanged()
        if isinstance(part, BaseEstimator) and "finder_" in vars(part):
            part.finish_fit()  # It then lets go of its training scans.
        if isinstance(part, BaseEstimator) and "calibration_" in vars(part):
            part.calibration_.slope(part.machine_)  # It then lets go of its training rows.
    plain = {
        id(part): convert(part)
        for part in everything(model)
        for kind, convert in _PLAIN.items()
        if isinstance(part, kind)
    }
    model = copy.deepcopy(model, plain)  # the copy takes these in place of the originals
    # A copy always shares its ranges with the original, so they are replaced afterwards.
    model = rewrite(model, lambda part: list(part) if isinstance(part, range) else part)
    for part in everything(model):
        if isinstance(part, BaseEstimator) and (request := vars(part).get("_metadata_request")):
            for holder in (request, *vars(request).values()):
                if hasattr(holder, "owner"):  # A name serves as well, and makes no circle.
                    holder.owner = type(part).__name__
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
def _damage(path: PathLike, but: tuple[type[Exception], ...] = ()) -> Iterator[None]:
    try:
        yield
    except but:
        raise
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
