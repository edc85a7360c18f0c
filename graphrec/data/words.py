"""Items' titles and descriptions, as hashed words."""

import zlib

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

BUCKETS = 2**14  # Bucket 0 is padding. The hash is part of the format of a saved run.
MAX_WORDS = 32
MAX_CHARACTERS = 1000
#: Scripts that leave no space between words. Each of their characters counts as one.
UNSPACED = r"([\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}])"


def hashed_words(texts: pd.Series) -> Tensor:
    """``[len(texts), MAX_WORDS]`` int32: the buckets of each text's first distinct words."""
    text = pc.utf8_slice_codeunits(pa.array(texts.fillna(""), pa.large_string()), 0, MAX_CHARACTERS)
    text = pc.replace_substring_regex(pc.utf8_lower(text), r"<[^>]*>|&\w+;|['\x{2019}]", "")
    words = pc.split_pattern_regex(
        pc.replace_substring_regex(text, UNSPACED, r" \1 "), r"[^\p{L}\p{M}\p{N}]+"
    )
    coded = pc.list_flatten(words).dictionary_encode()
    buckets = [
        1 + zlib.crc32(word.encode()) % (BUCKETS - 1) if word else 0
        for word in coded.dictionary.to_pylist()
    ]
    row, word = pc.list_parent_indices(words).to_numpy(), coded.indices.to_numpy()
    found = pd.DataFrame({"row": row, "bucket": np.array(buckets, np.int32)[word]})
    found = found[found["bucket"] > 0].drop_duplicates()
    found = found.assign(place=found.groupby("row").cumcount()).query(f"place < {MAX_WORDS}")
    out = np.zeros((len(texts), MAX_WORDS), np.int32)
    out[found["row"], found["place"]] = found["bucket"]
    return torch.from_numpy(out)
