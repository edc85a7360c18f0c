"""Reading the YAML and JSON files that ``--config`` and ``--models`` take."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import yaml

from graphrec.errors import GraphrecError

#: What a config file may say about one call of ``fit``, apart from the model and its split.
FIT_ONLY = ("data", "out", "overwrite", "resume", "refit", "device", "format", "print_config")


def read_config(path: Path, named: Collection[str], flag: str = "--model") -> dict[str, Any]:
    """A file's options. It may hold a ``module:Class`` only if the user has ``named`` it too."""
    try:
        content = yaml.safe_load(path.expanduser().read_bytes()) or {}
    except (OSError, yaml.YAMLError) as error:
        raise GraphrecError(f"Cannot read {path}: {' '.join(str(error).split())}") from error
    if not isinstance(content, dict):
        raise GraphrecError(f"{path} must hold option names and values, such as `epochs: 5`.")
    options = {str(name).replace("-", "_"): value for name, value in content.items()}
    model = str(options.get("model"))
    if ":" in model and model not in named:
        raise GraphrecError(f"{path} may not import code. Pass {flag} {model} yourself.")
    return options
