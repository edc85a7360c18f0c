"""Logs that come already split, in one file for each part."""

from dataclasses import replace

import pandas as pd

from graphrec.io.tables import Tables


def join_parts(parts: list[Tables]) -> Tables:
    """One log from the training, validation and test events. A single part stays unsplit."""
    if len(parts) == 1:
        return parts[0]
    frames = [
        part.events.astype({"user": object, "item": object}).assign(split=number)
        for number, part in enumerate(parts)
    ]
    return replace(
        parts[0],
        events=pd.concat(frames, ignore_index=True),
        dropped=sum((part.dropped for part in parts[1:]), parts[0].dropped),
        warnings=list(dict.fromkeys(warning for part in parts for warning in part.warnings)),
    )
