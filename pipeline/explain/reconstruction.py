"""Rebuilds from the archive all that a score was computed from, to score it with less evidence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...models.core import GraphSnapshot, Rows, State, finite_logit
from ...models.scorers import Detector
from ...streams.errors import ConfigError, StorageError
from ...streams.windowing import FOREVER
from ..archive import (
    ACTIVITY_COLUMNS,
    Archive,
    account_activity,
    labelled_as_of,
    require_same_stream,
    transactions,
    updated,
    updates_of,
)
from ..checkpoints import ArchiveReplay, load_model_state
from ..config import Config
from ..engine import Model
from ..features import FeatureSet, RowFeature, feature_set_for
from ..maintenance import TOLERANCE_WITH_A_GPU
from ..state import Transaction, WindowContext, split
from .lookup import Record

_HOPS = 3


@dataclass(frozen=True)
class Counterfactual:
    """All that one score was computed from, so that it can be computed under other assumptions.

    Attributes:
        feature_set: The model's.
        detector: The model that gave the score.
        state: The model's evolving state before the window.
        context: The window, or the part of it, that held the subject.
        subject: The position of the scored edge or node in `context`.
        first_score: For a suspect, its score before the second stage.
        correction: What the second stage added to the logit of that.
    """

    feature_set: FeatureSet
    detector: Detector
    state: State
    context: WindowContext
    subject: int
    first_score: float | None = None
    correction: float = 0

    @cached_property
    def snapshot(self) -> GraphSnapshot:
        return self.feature_set.compute(self.context)

    @property
    def row(self) -> Rows:
        """The subject's features."""
        return self.snapshot.rows(self.context.task, np.array([self.subject]))[0]

    @property
    def ends(self) -> list[int]:
        """The nodes whose features are in `row`."""
        graph, n = self.context.graph, self.subject
        return [graph.src[n], graph.dst[n]] if self.context.task == "edge" else [n]

    def logit(
        self, features: Sequence[RowFeature] = (), transactions: Sequence[Transaction] = ()
    ) -> float:
        """The subject's logit with `features` at their typical values, and no `transactions`."""
        if transactions:
            return self._without(transactions).logit(features)
        logits, _ = self.detector.scorer.logits(self._made_typical(features), self.state)
        return float(logits[self.subject])

    def probability(self, logit: float) -> float:
        point = self.detector.operating_point
        return float(point.probabilities(np.array([logit + self.correction / point.slope]))[0])

    def nearest_edges(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The window's edges, by their hops from the subject and then by time; and those hops."""
        graph = self.context.graph
        hops = np.full(len(graph.keys), _HOPS)
        hops[self.ends] = 0
        for hop in range(1, _HOPS):
            for near, far in ((graph.src, graph.dst), (graph.dst, graph.src)):
                np.minimum.at(hops, far[hops[near] == hop - 1], hop)
        by_edge, apart = np.minimum(hops[graph.src], hops[graph.dst]), -graph.time
        if self.context.task == "edge":
            apart = np.abs(graph.time - graph.time[self.subject])
            apart[self.subject] = -1
        order = np.lexsort([apart, by_edge])
        return order, by_edge[order]

    def narrowed(self, edges: int) -> "Counterfactual":
        """A copy whose graph keeps only the given number of edges, those nearest to the subject.

        The copy gives nearly the same score, and is faster to score.
        """
        if len(self.context.graph.src) <= edges and len(self.context.graph.keys) <= 2 * edges:
            return self
        nearest_first, _ = self.nearest_edges()
        return self._among(np.sort(nearest_first[:edges]), np.empty(0, np.int64))

    def _made_typical(self, features: Sequence[RowFeature]) -> GraphSnapshot:
        snapshot, columns = self.snapshot, [n for each in features for n in each.columns.values()]
        if not columns:
            return snapshot
        x, edge_attr, width = snapshot.x.copy(), snapshot.edge_attr.copy(), snapshot.x.shape[1]
        for n in columns:
            if (end := n // width) < len(self.ends):
                x[self.ends[end], n % width] = self.detector.typical[n]
            else:
                edge_attr[self.subject, n - 2 * width] = self.detector.typical[n]
        return replace(snapshot, x=x, edge_attr=edge_attr)

    def _without(self, transactions: Sequence[Transaction]) -> "Counterfactual":
        """Earlier transactions leave the state's views, and this window's leave its graph."""
        context, altered = self.context, self
        if earlier := [each for each in transactions if each.window < context.window.index]:
            altered = replace(self, context=context.without(earlier))
        if ids := [each.id for each in transactions if each.window == context.window.index]:
            kept = np.flatnonzero(~np.isin(self._edge_ids, ids))
            altered = altered._among(kept, context.graph.described)
        return altered

    @cached_property
    def _edge_ids(self) -> NDArray[np.object_]:
        return self.context.window.edges["id"].to_numpy()

    def _among(self, edges: NDArray[np.int64], nodes: NDArray[np.int64]) -> "Counterfactual":
        """A copy whose graph keeps only `edges`, their ends, and the further `nodes`."""
        graph, part = self.context.graph.subgraph(edges, np.concatenate([self.ends, nodes]))
        positions = part.edges if self.context.task == "edge" else part.nodes
        subject = int(np.searchsorted(positions, self.subject))
        return replace(self, context=self.context.select(graph, part), subject=subject)


_CANDIDATES_OF_A_KIND = 24


@dataclass(frozen=True, slots=True)
class _Window:
    """A scored window, and the commits within `history.evict_after` up to it.

    The `subject` of `whole` is not set yet. `suspects` has the log's rows of its payments.
    """

    archive: Archive
    commits: range
    whole: Counterfactual
    max_edges: int
    suspects: pa.Table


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
        logged = window.suspects.filter(pc.field("id") == record["id"])["first_score"]
        first = logged[0].as_py() if len(logged) else record["score"]
        for part in split(window.whole.context, window.max_edges):
            row = pc.index(part.context.subjects()["id"], record["id"]).as_py()
            if row >= 0:
                found = replace(window.whole, context=part.context, subject=row)
                if abs(found.probability(found.logit()) - first) > TOLERANCE_WITH_A_GPU:
                    break
                if first == record["score"]:
                    return found
                before, after = finite_logit(np.array([first, record["score"]]))
                return replace(found, first_score=first, correction=float(after - before))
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
        context = counterfactual.context
        at_close = context.graph.updates.applied_to(context.window.edges)
        found = transactions(at_close.select(ACTIVITY_COLUMNS).take(beside))

        window = self._window(record["shard"], index)
        accounts = [record["src"], record["dst"]] if is_edge else [record["id"]]
        past = account_activity(window.archive, window.commits, accounts)
        past = past.filter(pc.field("window") < index).sort_by([("time", "descending")])
        later = updates_of(past, window.archive, window.commits)
        past = updated(past, later.filter(pc.field("window") <= index))
        horizon = self._config.history_config.label_horizon
        past = labelled_as_of(window.archive, window.commits, past, index, horizon=horizon)
        illicit = pc.field("label").isin([1])
        for account in accounts:
            own = past.filter((pc.field("src") == account) | (pc.field("dst") == account))
            for kind in (illicit, ~illicit):
                found += transactions(own.filter(kind)[:_CANDIDATES_OF_A_KIND])
        return list(dict.fromkeys(found))

    def activity(self, record: Record) -> Callable[..., list[Transaction]]:
        """A function from an account to its transactions up to a score's window, in order.

        They are as they stood at that window's close, or at a time that the function is given.
        """
        index, window = record["window"], self._window(record["shard"], record["window"])

        @cache
        def read(account: str) -> tuple[pa.Table, pa.Table]:
            rows = account_activity(window.archive, window.commits, [account])
            rows = rows.filter(pc.field("window") <= index)
            rows = rows.sort_by([(name, "ascending") for name in ("window", "time", "id")])
            _, first = np.unique(rows["id"].to_numpy(), return_index=True)  # without repeats
            return rows.take(np.sort(first)), updates_of(rows, window.archive, window.commits)

        @cache
        def of_account(account: str, time: int = FOREVER) -> list[Transaction]:
            rows, later = read(account)
            known = (pc.field("window") <= index) & (pc.field("time") <= time)
            return transactions(updated(rows, later.filter(known)))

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
        suspects = archive.rows(commit, "suspects").filter(pc.field("window") == index)
        return _Window(archive, commits, whole, scoring.max_edges, suspects)
