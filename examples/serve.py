"""Serves a run over HTTP, and takes up the new one after each `graphrec update`.

pip install fastapi uvicorn
GRAPHREC_RUN=runs/demo uvicorn --factory examples.serve:create_app

It has no authentication, and a user's list says what they bought. Keep it behind your own server.
"""

import json
import logging
import os
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Annotated

from fastapi import FastAPI, HTTPException, Query

import graphrec

Top = Annotated[int, Query(ge=1, le=100)]
Basket = Annotated[list[str] | None, Query(max_length=200)]


class Latest:
    """The run that is in a folder now. Other requests keep the old one while one loads the new."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.loading = folder, Lock()
        self.version, self.run = self.saved_version(), graphrec.load(folder)

    def saved_version(self) -> bytes:
        return (self.folder / "run.json").read_bytes()  # It holds every other file's checksum.

    def __call__(self) -> graphrec.Recommender:
        if self.loading.acquire(blocking=False):
            try:
                with suppress(FileNotFoundError):  # An update is swapping the folder right now.
                    if (version := self.saved_version()) != self.version:
                        self.version = version
                        self.run = graphrec.load(self.folder)
            except graphrec.GraphrecError:
                logging.exception("The new run cannot be opened, so the old one is still served.")
            finally:
                self.loading.release()
        return self.run


def create_app(folder: str | Path | None = None) -> FastAPI:
    app, latest = FastAPI(), Latest(Path(folder or os.environ["GRAPHREC_RUN"]))

    @app.get("/recommend")
    def recommend(user: str | None = None, basket: Basket = None, top: Top = 10) -> list[dict]:
        """For a user, a basket, or both. A stranger without a basket gets what is popular."""
        found = latest().recommend(user, basket=basket or [], top=top, unknown="popular")
        return json.loads(found.drop(columns="user").to_json(orient="records"))

    @app.get("/also-bought")
    def also_bought(item: str, top: Top = 10) -> list[dict]:
        try:
            found = latest().related(item, "also_bought", top)
        except graphrec.GraphrecError as error:
            raise HTTPException(404, f"There is no item {item}.") from error
        return json.loads(found.drop(columns="relation").to_json(orient="records"))

    return app
