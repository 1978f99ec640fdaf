"""Recomputes archived windows from their inputs and their models, and names those that differ."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np
import pyarrow as pa

from ...models.core.devices import choose_device
from ...models.core.errors import ModelError
from ...streams.errors import ConfigError, RegistryError, StorageError
from ...streams.records import columns
from ...streams.windowing.spec import NEVER
from ...streams.windowing.windower import split_by_window
from ..archive.archive import Archive
from ..archive.commit import Commit
from ..archive.reading import closed_windows, history_at, require_same_stream
from ..archive.tables import SCORES
from ..config.config import Config
from ..scoring.active_models import ServedModel
from ..scoring.engine import Engine
from ..scoring.history import WindowContext
from ..scoring.model import Model
from .checkpointing import load_model_state

TOLERANCE = 1e-5
TOLERANCE_ACROSS_DEVICES = 1e-4

_EXACT = [name for name in SCORES.names if name not in ("score", "alert")]


@dataclass(frozen=True, slots=True)
class Difference:
    shard: int
    window: int
    cause: str


@dataclass(slots=True)
class VerifyReport:
    windows: int = 0
    scores: int = 0
    largest_difference: float = 0.0
    differences: list[Difference] = field(default_factory=list)


class _Differs(Exception):
    pass


@dataclass(frozen=True)
class _Stored:
    """What a commit says of its windows, read only if one of them is checked."""

    archive: Archive
    commit: Commit

    @cached_property
    def scores(self) -> dict[int, pa.Table]:
        return dict(split_by_window(self.archive.rows(self.commit, "scores")))

    @cached_property
    def alerts(self) -> dict[int, pa.Table]:
        return dict(split_by_window(self.archive.rows(self.commit, "alerts").select(SCORES.names)))

    @cached_property
    def states(self) -> dict[int, bytes]:
        rows = self.archive.rows(self.commit, "model_states").to_pylist()
        return {row["window"]: row["state"] for row in rows}


class Verifier:
    """`load` gets a model by its version."""

    def __init__(self, config: Config, load: Callable[[str], Model]) -> None:
        self.verdict = VerifyReport()
        self._config, self._load = config, lru_cache(maxsize=2)(load)
        self._device = choose_device(config.runtime.device)

    def check(self, archive: Archive, windows: range) -> Iterator[tuple[int, int]]:
        """Add one shard's `windows` to the verdict, yielding (commits read, commits in all).

        History is rebuilt from the nearest snapshot before them.
        """
        if (last := archive.last()) is None:
            return
        require_same_stream(last, self._config)
        start = last.snapshot_before(windows.start)
        engine = Engine(self._config.featuriser, 1, archive.shard)
        engine.history = history_at(archive, start, self._config.history_config)
        engine.last_scored = start.last_scored if start else None
        first = start.sequence + 1 if start else 0
        windows = range(max(windows.start, start.first_open if start else NEVER), windows.stop)

        # Scores are in the commit of their inputs or, if those were collected, in a later one.
        commits = list(archive.commits(last, first))
        scored = (
            (window, stored)
            for stored in (_Stored(archive, commit) for commit in commits)
            for window in stored.states
            if window >= windows.start
        )
        upcoming = next(scored, None)

        def find(window: int) -> _Stored | None:
            nonlocal upcoming
            while upcoming and upcoming[0] <= window:
                (index, stored), upcoming = upcoming, next(scored, None)
                if index == window:
                    return stored
                if index in windows:
                    self._note(archive.shard, index, "It has scores, but its inputs are gone.")
            return None

        for commit in commits:
            if last.unscored_from is not None and commit.sequence >= last.unscored_from:
                break
            yield commit.sequence - last.start, last.sequence - last.start + 1
            for window in closed_windows(archive, [commit]):
                if window.index >= windows.stop:
                    return
                if engine.featuriser.scores_anything(context := engine.history.advance(window)):
                    if window.index in windows:
                        self._check(engine, context, find(window.index))
                    engine.last_scored = window.index
        find(windows.stop)

    def _note(self, shard: int, window: int, cause: str) -> None:
        self.verdict.differences.append(Difference(shard, window, cause))

    def _check(self, engine: Engine, context: WindowContext, stored: _Stored | None) -> None:
        self.verdict.windows += 1
        try:
            self._recompute(engine, context, stored)
        except RegistryError:
            raise
        except (_Differs, ConfigError, ModelError, StorageError) as error:
            self._note(engine.shard, context.window.index, str(error))

    def _recompute(self, engine: Engine, context: WindowContext, stored: _Stored | None) -> None:
        window = context.window.index
        if not stored or not (scoring := stored.commit.scoring) or window not in stored.scores:
            raise _Differs("It has inputs, but its scores or its model's state are gone.")
        if (model := self._load(scoring.model)).digest != scoring.digest:
            raise _Differs(f"The registry's version {scoring.model} is not the one that scored it.")
        state, engine.max_edges = (
            load_model_state(stored.states[window], "Its state"),
            scoring.max_edges,
        )
        [(ours, _)] = engine.score(context, [ServedModel(model, scoring.alerts, state)])
        theirs = stored.scores[window]
        if len(ours) != len(theirs):
            raise _Differs(f"It has {len(theirs):,} scores, and should have {len(ours):,}.")
        if other := [name for name in _EXACT if ours[name] != theirs[name]]:
            raise _Differs(f"Its scores differ in {', '.join(other)}.")

        self.verdict.scores += len(ours)
        scores = columns.array(theirs, "score")
        apart = np.nan_to_num(np.abs(columns.array(ours, "score") - scores), nan=1)
        self.verdict.largest_difference = max(self.verdict.largest_difference, float(apart.max()))
        most = TOLERANCE if scoring.device == self._device.type else TOLERANCE_ACROSS_DEVICES
        flipped = columns.array(ours, "alert") != columns.array(theirs, "alert")
        wrong = (apart > most) | (flipped & (np.abs(scores - model.detector.threshold) > most))
        if wrong.any():
            first = int(wrong.argmax())
            was, now = (each.slice(first, 1).to_pylist()[0] for each in (theirs, ours))
            raise _Differs(
                f"{wrong.sum():,} of its {len(ours):,} scores differ. The first, {was['id']!r}, is "
                f"archived as {_spell(was)}, and comes out as {_spell(now)}."
            )
        if stored.alerts.get(window, SCORES.empty_table()) != theirs.filter(theirs["alert"]):
            raise _Differs("Its alerts are not those of its scores.")


def _spell(record: dict[str, float]) -> str:
    return f"{record['score']:.6f}" + (" (an alert)" if record["alert"] else "")
