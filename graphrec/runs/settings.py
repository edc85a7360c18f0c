"""Sorting a user's flat options into those of the data, the protocol and the model."""

import importlib
import os
import sys
from dataclasses import dataclass
from typing import Any

import torch

from graphrec.errors import GraphrecError, suggest
from graphrec.models import MODELS, Model
from graphrec.options import DataOptions, Protocol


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


def find_device(name: str | torch.device) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = str(name).partition(":")
    count = torch.cuda.device_count()
    if name == "cpu" or name == torch.device("cpu"):
        return torch.device("cpu")
    if kind == "cuda" and (index or "0").isdecimal() and int(index or 0) < count:
        return torch.device(name)
    found = ", ".join(["auto", "cpu", *(f"cuda:{number}" for number in range(count))])
    raise GraphrecError(f"There is no device {name} here. Use one of {found}.")


def find_recipe(name: str, model: type[Model], recipe: str | None) -> dict[str, Any]:
    recipes = model.Config.recipes
    if recipe is not None and recipe not in recipes:
        found = ", ".join(recipes) or "none"
        raise GraphrecError(f"The model {name} has no recipe {recipe} (found: {found}).")
    return recipes[recipe] if recipe else {}


@dataclass(frozen=True)
class Settings:
    """A recipe with the user's options laid over it."""

    name: str
    model: type[Model]
    data: dict[str, Any]
    recipe_filters: dict[str, Any]
    protocol: Protocol
    config: dict[str, Any]

    @classmethod
    def of(
        cls, model: str | type[Model], recipe: str | None, options: dict[str, Any]
    ) -> "Settings":
        name, model = find_model(model)
        preset = find_recipe(name, model, recipe)
        known = [*DataOptions.model_fields, *Protocol.model_fields, *model.Config.model_fields]
        for option in options:
            if option not in known:
                raise GraphrecError(f"{name} has no option {option}.{suggest(option, known)}")

        def of_group(values: dict[str, Any], group: Any) -> dict[str, Any]:
            return {key: value for key, value in values.items() if key in group.model_fields}

        config = of_group(preset | options, model.Config)
        model.Config.parse(config)  # A mistake is reported before any data is read.
        protocol = Protocol.parse(of_group(preset | options, Protocol))
        # Only the user's own number of negatives, not a recipe's, displaces a folder's negatives.
        protocol = Protocol.model_construct(set(of_group(options, Protocol)), **dict(protocol))
        data, filters = of_group(options, DataOptions), of_group(preset, DataOptions)
        return cls(name, model, data, filters, protocol, config)
