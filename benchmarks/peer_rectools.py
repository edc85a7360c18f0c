"""RecTools' SASRec, as peers.py times it."""

import logging

import pandas as pd
import torch
from measuring import now
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import LambdaCallback
from rectools import Columns
from rectools.dataset import Dataset
from rectools.models import SASRecModel
from rectools.models.nn.item_net import IdEmbeddingsItemNet

logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)


class SASRec:
    def __init__(self, path, device):
        names = [Columns.User, Columns.Item, Columns.Datetime, "trains"]
        events = pd.read_csv(path, sep="\t", header=0, names=names).assign(weight=1.0)
        events[Columns.Datetime] = pd.to_datetime(events[Columns.Datetime], unit="s")
        self.training = Dataset.construct(events[events["trains"] == 1])
        self.everything = Dataset.construct(events)
        self.users, self.device = self.everything.user_id_map.external_ids, torch.device(device)

    def time_epoch(self):
        """Leaves out building the model and preparing its sequences."""
        marks = []

        def mark(*_):
            marks.append(now())

        def trainer():
            return Trainer(
                max_epochs=1,
                accelerator=self.device.type,
                devices=1 if self.device.index is None else [self.device.index],
                callbacks=[LambdaCallback(on_train_epoch_start=mark, on_train_epoch_end=mark)],
                logger=False,
                enable_checkpointing=False,
                enable_progress_bar=False,
                enable_model_summary=False,
            )

        self.model = SASRecModel(
            n_factors=64,
            n_blocks=2,
            n_heads=2,
            session_max_len=20,
            loss="softmax",
            batch_size=128,
            dropout_rate=0.3,
            lr=2e-3,
            item_net_block_types=(IdEmbeddingsItemNet,),
            get_trainer_func=trainer,
            recommend_torch_device=str(self.device),
        ).fit(self.training)
        return marks[1] - marks[0]

    def recommend(self, users):
        return self.model.recommend(
            users, self.everything, k=10, filter_viewed=True, on_unsupported_targets="ignore"
        )
