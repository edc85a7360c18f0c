"""Logs that come already split, in one file for each part."""

from dataclasses import replace
from itertools import pairwise

import pandas as pd

from graphrec.data.schema import TEST, TRAIN, VALID
from graphrec.io.tables import Tables


def join_parts(parts: list[Tables]) -> Tables:
    """One log from the training, validation and test events. A single part stays unsplit.

    Of two parts the second tests, and the last of each user's training events validates.
    """
    if len(parts) == 1:
        return parts[0]
    splits = (TRAIN, TEST) if len(parts) == 2 else (TRAIN, VALID, TEST)
    frames = [
        part.events.astype({"user": object, "item": object}).assign(split=split)
        for part, split in zip(parts, splits, strict=True)
    ]
    warnings = list(dict.fromkeys(warning for part in parts for warning in part.warnings))
    if not parts[0].timed:  # Each file counts its rows from 0.
        for earlier, later in pairwise(frame for frame in frames if len(frame)):
            later["time"] += earlier["time"].max() + 1
    if len(parts) == 2:
        users = frames[0].sort_values("time", kind="stable")["user"]
        last = users.duplicated() & ~users.duplicated(keep="last")
        frames[0].loc[last, "split"] = VALID
        warnings.append("There is no validation file, so users' last training events validate.")
    return replace(
        parts[0],
        events=pd.concat(frames, ignore_index=True),
        dropped=sum((part.dropped for part in parts[1:]), parts[0].dropped),
        warnings=warnings,
    )
