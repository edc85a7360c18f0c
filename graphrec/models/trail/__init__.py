"""TRAIL, and the indexes that it reads."""

from graphrec.models.trail.model import Trail, TrailConfig

__all__ = ["Trail", "TrailConfig"]
