"""What PyG 2.8.1 needs on today's Python and torch. This module imports neither PyG nor torch."""

import sys
import typing
import warnings
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

PYG = "torch_geometric"


def mend_pyg() -> None:
    """Repairs PyG now if it is imported, and otherwise as soon as it is."""
    if PYG in sys.modules:
        _repair_inspector()
    else:
        sys.meta_path.insert(0, _OnImport())


class _OnImport:
    """Lets the other finders find PyG, then imports it quietly and repairs it."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != PYG:
            return None
        others = (finder for finder in sys.meta_path if not isinstance(finder, _OnImport))
        spec: Any = next(filter(None, (finder.find_spec(name, path) for finder in others)), None)
        if spec is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_repair(module: ModuleType) -> None:
            import_module("torch")  # First, so that the warning filters that it sets are kept.
            with warnings.catch_warnings(action="ignore"):  # PyG calls torch.jit.script.
                execute(module)
            _repair_inspector()

        spec.loader.exec_module = execute_and_repair
        return spec


def _repair_inspector() -> None:
    """Each ``MessagePassing`` calls ``eval_type``, which warns on Python 3.14 and fails on 3.15."""
    inspector: Any = import_module(f"{PYG}.inspector")
    try:
        with warnings.catch_warnings(action="error"):
            inspector.eval_type(int, {})
    except (TypeError, DeprecationWarning):
        inspector.eval_type = _eval_type


def _eval_type(value: Any, _globals: dict[str, Any]) -> Any:
    hint = typing.ForwardRef(value) if isinstance(value, str) else value
    return typing._eval_type(hint, _globals, None, type_params=())  # type: ignore[attr-defined]
