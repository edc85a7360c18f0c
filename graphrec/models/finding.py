"""From what a user calls a model to its class."""

import importlib
import os
import sys

from graphrec.errors import GraphrecError, suggest
from graphrec.models import MODELS, Model


def find_model(model: str | type[Model]) -> tuple[str, type[Model]]:
    """A model's name and class, from either. ``module:Class`` imports that module."""
    if isinstance(model, str) and ":" in model:
        module, _, attribute = model.partition(":")
        sys.path.insert(0, os.getcwd())
        try:
            model = getattr(importlib.import_module(module), attribute)
        except (ImportError, AttributeError, ValueError) as error:
            raise GraphrecError(f"Cannot import the model {model}: {error}.") from error
        finally:
            sys.path.remove(os.getcwd())
    elif isinstance(model, str):
        if model.lower() not in MODELS:
            raise GraphrecError(
                f"There is no model {model}.{suggest(model, MODELS)} The models are "
                f"{', '.join(MODELS)}, or your own as module:Class."
            )
        model = MODELS[model.lower()]
    if not (isinstance(model, type) and issubclass(model, Model)):
        raise GraphrecError(f"{model!r} is not a subclass of graphrec.models.Model.")
    names = (name for name, built_in in MODELS.items() if built_in is model)
    return next(names, f"{model.__module__}:{model.__qualname__}"), model
