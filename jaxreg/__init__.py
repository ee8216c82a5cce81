"""Linear, polynomial, ridge and logistic regression as pure JAX functions."""

import importlib
from types import ModuleType

from jaxreg.descent.schedules import inverse_time
from jaxreg.descent.update import update
from jaxreg.inputs.stream import stream
from jaxreg.jobs.closed_form import design_matrix, fit_line, normal_equation
from jaxreg.jobs.cross_validate import CrossValidation, cross_validate
from jaxreg.jobs.errors import FitError
from jaxreg.jobs.evaluate import evaluate
from jaxreg.jobs.fit import fit, path
from jaxreg.jobs.predict import predict, predict_proba
from jaxreg.jobs.run import History, Run, Sweep
from jaxreg.jobs.storage import load, save
from jaxreg.jobs.summary import Summary, summary
from jaxreg.jobs.train import sweep, train
from jaxreg.model.model import Model
from jaxreg.model.params import Params, init_params, log_loss, mse, ridge_loss
from jaxreg.model.status import Status

__all__ = [
    "CrossValidation",
    "FitError",
    "History",
    "Model",
    "Params",
    "Run",
    "Status",
    "Summary",
    "Sweep",
    "cross_validate",
    "design_matrix",
    "evaluate",
    "fit",
    "fit_line",
    "init_params",
    "inverse_time",
    "load",
    "log_loss",
    "mse",
    "normal_equation",
    "path",
    "predict",
    "predict_proba",
    "ridge_loss",
    "save",
    "stream",
    "summary",
    "sweep",
    "train",
    "update",
]


def __getattr__(name: str) -> ModuleType:
    """`jaxreg.plot` and `jaxreg.sklearn` need their extras, so they are imported on first use."""
    if name in ("plot", "sklearn"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
