"""A model as one file of numbers and text. `docs/saved-models.md` describes the format."""

import contextlib
import dataclasses
import datetime
import decimal
import json
import os
import shutil
import uuid
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from jaxreg.jobs.predict import check_model
from jaxreg.model.features import Features, Scaling
from jaxreg.model.losses import LOSSES
from jaxreg.model.model import Model
from jaxreg.model.schema import Category, Labels, Schema

FORMAT = "jaxreg model"
VERSION = 1

_FIELDS = ("coef", "intercept", "status", "rank", "alpha", "theta")
_TAGGED = {  # labels that JSON lacks: their type, and how to write and read them
    "datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
    "timedelta": (
        datetime.timedelta,
        lambda t: [t.days, t.seconds, t.microseconds],
        lambda t: datetime.timedelta(*t),
    ),
    "decimal": (decimal.Decimal, str, decimal.Decimal),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
}


def save(model: Model, path: str | os.PathLike[str]) -> None:
    """Write a model, or a stack of them, at exactly `path`: either whole or not at all.

    A custom loss function is not stored. Its model still loads and predicts.

    >>> jaxreg.save(jaxreg.fit([0, 1, 2], [1, 3, 5]), "line.jaxreg")
    """
    check_model(model)
    schema = {field.name: getattr(model.schema, field.name) for field in dataclasses.fields(Schema)}
    schema["loss"] = schema["loss"] if isinstance(schema["loss"], str) else None
    header = json.dumps({"format": FORMAT, "version": VERSION, "schema": schema}, default=_tag)
    arrays: dict[str, Any] = {"header": np.frombuffer(header.encode(), np.uint8)}
    arrays |= {name: np.asarray(a) for name, a in _arrays(model).items() if a is not None}

    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save at {path}: its folder does not exist")
    try:
        with open(draft, "xb") as file:
            with contextlib.suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model that `save` wrote. Nothing in the file is run.

    Raises:
        ValueError: if the file is truncated, is not a model, or comes from a newer jaxreg.

    >>> jaxreg.save(jaxreg.fit([0, 1, 2], [1, 3, 5]), "line.jaxreg")
    >>> jaxreg.predict(jaxreg.load("line.jaxreg"), [3]).round(9)
    array([7.])
    """
    foreign = f"{path} is not a jaxreg model; load reads only what jaxreg.save wrote"
    with open(path, "rb") as file:
        if not b"PK\x03\x04".startswith(file.read(4)):
            raise ValueError(foreign)
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                header = _header(archive)
                if header is not None and header["version"] <= VERSION:
                    return _model(_schema(header["schema"]), archive)
        except (
            zipfile.BadZipFile,
            OSError,
            EOFError,
            RuntimeError,
            ArithmeticError,
            LookupError,
            TypeError,
            ValueError,
        ) as error:
            raise ValueError(f"{path} is truncated or damaged ({error}); save it again") from error
    if header is None:
        raise ValueError(foreign)
    raise ValueError(
        f"{path} has format version {header['version']}, which is newer than the version "
        f"{VERSION} that this jaxreg reads; upgrade jaxreg"
    )


def _arrays(model: Model) -> dict[str, Any]:
    inner, outer = model.features.inner or (None, None), model.features.outer
    scalings = zip(("inner_shift", "inner_scale", "shift", "scale"), (*inner, *outer), strict=True)
    return {name: getattr(model, name) for name in (*_FIELDS, "origin")} | dict(scalings)


def _header(archive: Any) -> dict[str, Any] | None:
    text = archive["header"].tobytes() if "header.npy" in archive.zip.namelist() else b""
    return json.loads(text, object_hook=_untag) if FORMAT.encode() in text else None


def _schema(fields: dict[str, Any]) -> Schema:
    if fields["loss"] is not None and fields["loss"] not in LOSSES:
        raise ValueError(f"unknown loss {fields['loss']!r}")
    names, labels = fields["names"], fields["labels"]
    categories = (
        Category(name, tuple(levels), flag) for name, levels, flag in fields["categories"]
    )
    return dataclasses.replace(
        Schema(**fields),
        names=None if names is None else tuple(names),
        categories=tuple(categories),
        target_shape=tuple(fields["target_shape"]),
        labels=labels and Labels(tuple(labels[0]), np.dtype(labels[1]).str),
    )


def _model(schema: Schema, archive: Any) -> Model:
    inner = Scaling(archive["inner_shift"], archive["inner_scale"]) if schema.degree > 1 else None
    features = Features(inner, Scaling(archive["shift"], archive["scale"]), schema.layout)
    fields = {name: archive[name] for name in _FIELDS}
    model = Model(**fields, features=features, origin=archive.get("origin"), schema=schema)
    n, terms, targets = schema.numbers, schema.layout.terms, schema.target_shape
    shapes = {"coef": (terms, *targets), "intercept": targets, "theta": (terms + 1, schema.outputs)}
    shapes |= {
        "shift": (terms,),
        "scale": (terms,),
        "inner_shift": (n,),
        "inner_scale": (n,),
        "origin": (2, n),
    }
    for name, array in _arrays(model).items():
        expected = model.status.shape + shapes.get(name, ())
        if array is not None and (array.shape != expected or array.dtype.kind not in "fi"):
            raise ValueError(
                f"{name} is {array.dtype}{list(array.shape)}, not numbers of shape {expected}"
            )
    return model


def _tag(label: Any) -> Any:
    if isinstance(label, np.generic):
        return label.item()
    for tag, (kind, write, _) in _TAGGED.items():
        if isinstance(label, kind):
            return {"type": tag, "value": write(label)}
    raise ValueError(
        f"the label {label!r} cannot be saved; fit with labels that are text or numbers"
    )


def _untag(item: dict[str, Any]) -> Any:
    return _TAGGED[item["type"]][2](item["value"]) if item.keys() == {"type", "value"} else item
