"""Rebuilds from the archive all that a score was computed from."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import chain

import numpy as np
import pyarrow.compute as pc

from ...streams.errors import ConfigError, StorageError
from ..archive.account_activity import COLUMNS, account_activity, labelled_as_of, transactions
from ..archive.archive import Archive
from ..archive.reading import require_same_stream
from ..config.config import Config
from ..features.catalog import feature_set_for
from ..runtime.recovery import ArchiveReplay, load_model_state
from ..runtime.verify import TOLERANCE_WITH_A_GPU
from ..scoring.model import Model
from ..state.component import Transaction
from ..state.parts import split
from .counterfactual import Counterfactual
from .lookup import Record

_CANDIDATES_OF_A_KIND = 24


@dataclass(frozen=True, slots=True)
class _Window:
    """A scored window, and the commits within `history.evict_after` up to it.

    The `subject` of `whole` is not set yet.
    """

    archive: Archive
    commits: range
    whole: Counterfactual
    max_edges: int


class ScoreReconstructor:
    """Replays history up to a score's window. The last window is kept for its other scores.

    Args:
        archive: Any shard of the stream's archive.
        config: The stream's settings.
        load: Gets a model by its version.
    """

    def __init__(self, archive: Archive, config: Config, load: Callable[[str], Model]) -> None:
        self._archive, self._config = archive, config
        self._load, self._window = lru_cache(2)(load), lru_cache(1)(self._rebuild)

    def counterfactual(self, record: Record) -> Counterfactual:
        """The inputs of a score, once they are seen to give that score again."""
        window = self._window(record["shard"], record["window"])
        for part in split(window.whole.context, window.max_edges):
            row = pc.index(part.context.subjects()["id"], record["id"]).as_py()
            if row >= 0:
                counterfactual = replace(window.whole, context=part.context, subject=row)
                if (
                    abs(counterfactual.probability(counterfactual.logit()) - record["score"])
                    <= TOLERANCE_WITH_A_GPU
                ):
                    return counterfactual
                break
        raise StorageError(
            f"The score of {record['id']!r} does not come out as it was archived, so it cannot be "
            f"explained. See why: deftstream verify --windows {record['window']}:"
        )

    def candidates(self, record: Record, counterfactual: Counterfactual) -> list[Transaction]:
        """The transactions that might have raised a score.

        They are its accounts' nearest ones in its window and, for each account, the latest earlier
        ones that were known to be illicit, and the latest others.
        """
        index, is_edge = record["window"], record["kind"] == "edge"
        order, hops = counterfactual.nearest_edges()
        beside = order[hops == 0][is_edge : is_edge + 2 * _CANDIDATES_OF_A_KIND]
        found = transactions(counterfactual.context.window.edges.select(COLUMNS).take(beside))

        window = self._window(record["shard"], index)
        accounts = [record["src"], record["dst"]] if is_edge else [record["id"]]
        past = account_activity(window.archive, window.commits, accounts)
        past = past.filter(pc.field("window") < index).sort_by([("time", "descending")])
        horizon = self._config.history_config.label_horizon
        past = labelled_as_of(window.archive, window.commits, past, index, horizon=horizon)
        illicit = pc.field("label").isin([1])
        for account in accounts:
            own = past.filter((pc.field("src") == account) | (pc.field("dst") == account))
            for kind in (illicit, ~illicit):
                found += transactions(own.filter(kind)[:_CANDIDATES_OF_A_KIND])
        return list(dict.fromkeys(found))

    def activity(self, record: Record) -> Callable[[str], list[Transaction]]:
        """A function from an account to its transactions up to a score's window, in order."""
        index, window = record["window"], self._window(record["shard"], record["window"])

        @cache
        def of_account(account: str) -> list[Transaction]:
            rows = account_activity(window.archive, window.commits, [account])
            rows = rows.filter(pc.field("window") <= index)
            rows = rows.sort_by([(name, "ascending") for name in ("window", "time", "id")])
            _, first = np.unique(rows["id"].to_numpy(), return_index=True)  # without repeats
            return transactions(rows.take(np.sort(first)))

        return of_account

    def _rebuild(self, shard: int, index: int) -> _Window:
        config, archive = self._config, self._archive.for_shard(shard)
        if (last := archive.last()) is None:
            raise StorageError(f"The archive at {archive} has no shard {shard}.")
        require_same_stream(last, config)
        # Scores are in the commit of their inputs or, if those were collected, in a later one.
        states = chain.from_iterable(
            ((commit, row) for row in archive.rows(commit, "model_states").to_pylist())
            for commit in archive.commits_from(last, index)
        )
        commit, state = next((each for each in states if each[1]["window"] == index), (None, {}))
        context = next(
            ArchiveReplay(archive, config, last, range(index, index + 1)).contexts(), None
        )
        if not (commit and (scoring := commit.scoring) and context):
            raise StorageError(
                f"The archive no longer holds all that window {index} was scored by."
            )
        if (model := self._load(scoring.model)).digest != scoring.digest:
            raise ConfigError(
                f"The registry's version {scoring.model} is not the one that scored window "
                f"{index}. Check storage.mlflow."
            )
        state = load_model_state(state["state"], f"Window {index}'s state")
        first = archive.since(last, index - config.history_config.evict_after).start
        commits = range(first, commit.sequence + 1)
        feature_set = feature_set_for(config, model.feature_set)
        whole = Counterfactual(feature_set, model.detector, state, context, subject=-1)
        return _Window(archive, commits, whole, scoring.max_edges)
