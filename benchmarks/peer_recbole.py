"""RecBole's SASRec, as peers.py times it."""

import os
from itertools import islice

import numpy as np
import pandas as pd
import torch
from measuring import duration, timed
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.data.interaction import Interaction
from recbole.model.sequential_recommender import sasrec
from recbole.trainer import Trainer

HISTORY, TIMED_BATCHES, USERS_AT_ONCE = 20, 200, 256
SETTINGS = {
    "load_col": {"inter": ["user_id", "item_id", "timestamp"]},
    "hidden_size": 64,
    "inner_size": 64,  # As in RecTools. The default of 256 is slower.
    "n_layers": 2,
    "n_heads": 2,
    "MAX_ITEM_LIST_LENGTH": HISTORY,
    "loss_type": "CE",
    "train_neg_sample_args": None,
    "train_batch_size": 128,
}


class SASRec:
    def __init__(self, path, device):
        gpu = "" if device == "cpu" else os.environ.get("CUDA_VISIBLE_DEVICES", "0")
        settings = SETTINGS | {"data_path": str(path.parents[1]), "gpu_id": gpu}
        self.config = Config("SASRec", path.stem, config_dict=settings)
        self.dataset = create_dataset(self.config)
        user, self.item = torch.tensor(self.dataset.inter_feat[["user_id", "item_id"]].to_numpy().T)
        self.counts = user.bincount()  # The file is sorted by user, then time.
        self.ends, self.users = self.counts.cumsum(0), self.dataset.field2id_token["user_id"][1:]
        self.batches = data_preparation(self.config, self.dataset)[0]

    def time_epoch(self):
        self.model = sasrec.SASRec(self.config, self.batches.dataset).to(self.config["device"])
        trainer, total = Trainer(self.config, self.model), len(self.batches)
        trainer._train_epoch(islice(self.batches, 5), 0)
        seconds = timed(trainer._train_epoch, islice(self.batches, TIMED_BATCHES), 0)[1]
        self.model.eval()
        if total <= TIMED_BATCHES:
            return seconds
        scaled = duration(seconds * total / TIMED_BATCHES)
        return f"{scaled}, scaled from {TIMED_BATCHES} of {total:,} batches"

    def recommend(self, users):
        """RecBole's own ``full_sort_topk`` keeps seen items for sequential models."""
        numbers = torch.from_numpy(self.dataset.token2id("user_id", list(users)))
        scores, items = zip(*map(self._best, numbers.split(USERS_AT_ONCE)), strict=True)
        return pd.DataFrame(
            {
                "user": np.repeat(users, 10),
                "item": self.dataset.id2token("item_id", torch.cat(items).cpu().numpy().ravel()),
                "score": torch.cat(scores).cpu().numpy().ravel(),
            }
        )

    @torch.no_grad()
    def _best(self, users):
        count, end, device = self.counts[users], self.ends[users], self.config["device"]
        length = count.clamp(max=HISTORY)
        position = (end - length)[:, None] + torch.arange(HISTORY)
        history = self.item[position.clamp(max=len(self.item) - 1)] * (position < end[:, None])
        batch = Interaction({"item_id_list": history, "item_length": length})
        scores = self.model.full_sort_predict(batch.to(device))
        row = torch.repeat_interleave(count)
        seen = self.item[torch.arange(len(row)) + (end - count.cumsum(0))[row]]
        scores[row.to(device), seen.to(device)] = -torch.inf
        scores[:, 0] = -torch.inf  # Padding.
        return scores.topk(10)
