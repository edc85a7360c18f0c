"""Typed settings. Each field is a keyword of ``graphrec.fit`` and a flag of ``graphrec fit``.

This package does not import torch, so the command line can show its help at once.
"""

from graphrec.options.base import Options
from graphrec.options.data import DataOptions
from graphrec.options.model import ModelConfig, Space
from graphrec.options.protocol import Protocol, Ties

__all__ = ["DataOptions", "ModelConfig", "Options", "Protocol", "Space", "Ties"]
