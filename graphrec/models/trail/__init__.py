"""TRAIL, and the indexes that it reads."""

from graphrec.models.trail.config import TrailConfig
from graphrec.models.trail.model import Trail

__all__ = ["Trail", "TrailConfig"]
