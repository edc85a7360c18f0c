"""Items' titles and descriptions, as the vectors of a pretrained sentence encoder."""

import hashlib
from contextlib import suppress
from pathlib import Path

import pandas as pd
import platformdirs
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from graphrec.errors import GraphrecError
from graphrec.io.atomic import atomic


def sentence_vectors(texts: pd.Series, model: str) -> Tensor:
    """``[len(texts), *]``, with zeros where there is no text. The same texts are encoded once."""
    known = texts.dropna().tolist()
    changed = [path.stat().st_mtime_ns for path in sorted(Path(model).glob("*.safetensors"))]
    key = hashlib.sha256(repr((model, changed, known)).encode()).hexdigest()[:16]
    cache = platformdirs.user_cache_path("graphrec") / "texts" / f"{key}.safetensors"
    try:
        vectors = load_file(cache)["vectors"]
    except (OSError, SafetensorError):
        vectors = _encode(known, model)
        with suppress(OSError, SafetensorError), atomic(cache) as scratch:
            save_file({"vectors": vectors}, scratch)
    out = vectors.new_zeros(len(texts), vectors.size(1))
    out[torch.tensor(texts.notna().to_numpy())] = vectors
    return out


def _encode(texts: list[str], model: str) -> Tensor:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError:
        raise GraphrecError(
            "--text-model needs the extra 'text': in graphrec's folder, pip install '.[text]'."
        ) from None
    try:  # Safetensors alone, so that a model can run no code.
        encoder = SentenceTransformer(model, device="cpu", model_kwargs={"use_safetensors": True})
    except (OSError, ValueError) as error:
        raise GraphrecError(f"Cannot load the text model {model}: {error}") from error
    return torch.from_numpy(encoder.encode(texts, show_progress_bar=False)).float()
