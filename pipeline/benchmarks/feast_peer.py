"""The baseline for decisions: Feast on Redis, and our trees in XGBoost, behind the same Uvicorn.

Run as `python feast_peer.py FOLDER REDIS_PORT --port PORT`, where Feast is installed. The folder
has `trees.json` and `features.npz`.

It is given every advantage that we know of. Feast runs in the process, with one view, a registry
that is refreshed in the background, and each account's features as a single array. Requests that
wait together share one look-up and one prediction. It only reads features: it updates none, has no
rules, gives no reasons and records nothing.
"""

# pyright: reportMissingImports=false

import asyncio
import gc
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import uvicorn
import xgboost
from feast import Entity, FeatureService, FeatureStore, FeatureView, Field, FileSource, RepoConfig
from feast.types import Array, Float32
from feast.value_type import ValueType


def filled_store(folder: Path, redis_port: int) -> FeatureStore:
    """A store in which each account has half of one of the model's rows."""
    settings = RepoConfig(
        project="bench",
        provider="local",
        registry={"path": str(folder / "registry.db"), "cache_mode": "thread"},
        online_store={"type": "redis", "connection_string": f"127.0.0.1:{redis_port}"},
        entity_key_serialization_version=3,
    )
    given, store = np.load(folder / "features.npz"), FeatureStore(config=settings)
    halves = given["inputs"][:, : given["inputs"].shape[1] // 2]
    rows = pd.DataFrame({"account": given["accounts"], "time": pd.Timestamp.now("UTC")})
    rows["values"] = [halves[n % len(halves)] for n in range(len(rows))]
    rows.to_parquet(source := str(folder / "accounts.parquet"))
    account = Entity(name="account", value_type=ValueType.STRING)
    view = FeatureView(
        name="accounts",
        entities=[account],
        schema=[Field(name="values", dtype=Array(Float32))],
        source=FileSource(path=source, timestamp_field="time"),
    )
    store.apply([account, view, FeatureService(name="decisions", features=[view])])
    store.write_to_online_store("accounts", rows)
    return store


class Scoring:
    """An ASGI app that answers a payment with its score, and any GET with an empty object."""

    def __init__(self, store: FeatureStore, booster: xgboost.Booster) -> None:
        self._store, self._service = store, store.get_feature_service("decisions")
        self._booster, self._width = booster, booster.num_features()
        self._waiting: list[tuple[dict[str, Any], asyncio.Future[float]]] = []

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        answer = {}
        if scope["method"] == "POST":
            payment = json.loads((await receive())["body"])
            answer = {"id": payment["id"], "score": await self._score(payment)}
        body = json.dumps(answer).encode()
        headers = [(b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    async def _score(self, payment: dict[str, Any]) -> float:
        self._waiting.append((payment, score := asyncio.Future[float]()))
        if len(self._waiting) == 1:
            await asyncio.sleep(0)  # two turns of the loop, for others to be read and to join
            await asyncio.sleep(0)
            batch, self._waiting = self._waiting, []
            for (_, each), value in zip(batch, self._scores([p for p, _ in batch]), strict=True):
                each.set_result(value)
        return await score

    def _scores(self, payments: list[dict[str, Any]]) -> list[float]:
        accounts = [each[end] for each in payments for end in ("src", "dst")]
        found = self._store.get_online_features(self._service, {"account": accounts})
        halves = [each.float_list_val.val for each in found.proto.results[-1].values]
        rows = np.zeros((len(payments), self._width), np.float32)
        rows[:, : self._width // 2 * 2] = np.array(halves, np.float32).reshape(len(rows), -1)
        return self._booster.inplace_predict(rows, validate_features=False).tolist()


if __name__ == "__main__":
    folder, redis_port, _, port = sys.argv[1:]
    trees = xgboost.Booster({"nthread": 1}, model_file=Path(folder, "trees.json"))
    app = Scoring(filled_store(Path(folder), int(redis_port)), trees)
    gc.freeze()
    uvicorn.run(app, port=int(port), lifespan="off", access_log=False, timeout_keep_alive=75)
