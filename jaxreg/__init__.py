"""Linear, polynomial, ridge and logistic regression as pure JAX functions."""

from jaxreg.inputs.stream import stream
from jaxreg.jobs.closed_form import design_matrix, fit_line, normal_equation
from jaxreg.jobs.errors import FitError
from jaxreg.jobs.evaluate import evaluate
from jaxreg.jobs.fit import fit, path
from jaxreg.jobs.predict import predict, predict_proba
from jaxreg.model.model import Model
from jaxreg.model.params import Params, init_params, log_loss, mse, ridge_loss
from jaxreg.model.status import Status
from jaxreg.descent.schedules import inverse_time
from jaxreg.descent.update import update
from jaxreg.jobs.run import History, Run, Sweep
from jaxreg.jobs.train import sweep, train
