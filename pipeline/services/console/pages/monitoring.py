"""The pages on the stream's health and on its results. Each slow part is a request of its own."""

import time
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

from flask import Blueprint, render_template, request
from flask.typing import ResponseReturnValue

from .....streams.errors import DeftstreamError
from ....archive import SHARDS
from ....cases import OUTCOME_WORDS
from .. import rejected, trends
from ..backend import AppContext
from ..explainer import Bulkhead
from ..queries import QueryString, Queue
from ..security import Role, requires
from ..trends import read_traffic

_COUNT_HOLDS_S = 40


def stream_blueprint(context: AppContext) -> Blueprint:
    """The routes under `/stream`."""
    pages = Blueprint("stream", __name__)
    # `health` asks Kafka, which may hang, and leaves its count for `traffic`, which must not.
    uncommitted: dict[str, tuple[float, int | None]] = {}

    @pages.get("/stream")
    @requires(Role.VIEWER)
    def stream() -> ResponseReturnValue:
        return render_template("stream.html")

    @pages.get("/stream/wavelets")
    @requires(Role.VIEWER)
    def wavelets() -> ResponseReturnValue:
        with context.index.transaction() as cursor:
            found = trends.wavelets(cursor, context.config)
        return render_template("parts/wavelets.html", wavelets=found)

    @pages.get("/stream/traffic")
    @requires(Role.VIEWER)
    @Bulkhead("the archive", 2).slot()
    def traffic() -> ResponseReturnValue:
        heartbeats = SHARDS.last(context.archive.store)
        with context.index.transaction() as cursor:
            last, counts = trends.last_window(cursor), rejected.counts(cursor)
        counted_s, count = uncommitted.get("latest", (0, None))
        found = read_traffic(
            heartbeats, count if time.time() - counted_s < _COUNT_HOLDS_S else None
        )
        return render_template("parts/traffic.html", traffic=found, last=last, rejected=counts)

    @pages.get("/stream/health")
    @requires(Role.VIEWER)
    @Bulkhead("Kafka and MLflow").slot()
    def health() -> ResponseReturnValue:
        from ...operations import examine, lag  # slow: they import MLflow

        findings, count = examine(context.home, context.config), None
        if findings["worker"].state != "unknown":
            with suppress(DeftstreamError):  # the next findings will say why
                count = sum(lag(context.cluster(), context.config).values())
        uncommitted["latest"] = time.time(), count
        return render_template("parts/health.html", findings=findings)

    @pages.get("/stream/flow")
    @requires(Role.VIEWER)
    @Bulkhead("the archive", 2).slot()
    def flow() -> ResponseReturnValue:
        alarms = context.metadata_store.alarms()
        with context.index.transaction() as cursor:
            return render_template(
                "parts/flow.html",
                charts=trends.flow(cursor, context.archive, context.config, alarms),
                alarms=alarms[::-1][:10],
                rejected=rejected.counts(cursor),
            )

    @pages.get("/stream/rejected")
    @requires(Role.VIEWER)
    def rejected_records() -> ResponseReturnValue:
        filters, errors = rejected.RejectedFilters.parse(request.args)
        with context.index.transaction() as cursor:
            found = rejected.find(cursor, context.config, filters)
        views = [(each, (each or "All").replace("_", " ")) for each in found.counts]
        shown = {"filters": filters, "errors": errors, "views": views, "kept": rejected.KEPT}
        return render_template("rejected.html", queue=found, **shown)

    return pages


@dataclass(frozen=True, slots=True)
class FraudFilters(QueryString):
    view: Literal["all", "caught", "stopped", "alerted", "found_later", "missed"] = "all"
    page: int = 1


def results_blueprint(context: AppContext) -> Blueprint:
    """The routes under `/money`, and the part `/stream/quality`."""
    pages = Blueprint("results", __name__)
    config = context.config
    measuring = Bulkhead("live quality")

    @lru_cache(1)
    def measured_at(_sequences: tuple[int, ...]) -> dict[str, Any]:
        """The shards' last commits are only the cache's key."""
        from ....lifecycle.monitoring import measure

        report = measure(context.archive, config)
        with context.index.transaction() as cursor:
            return {"report": report, "unmeasured": trends.unmeasured(cursor, report, config)}

    def measured() -> dict[str, Any]:
        return measured_at(tuple(each.sequence for each in context.index.last.values()))

    @pages.get("/stream/quality")
    @requires(Role.VIEWER)
    @measuring.slot()
    def quality() -> ResponseReturnValue:
        found = measured()
        chart = trends.quality(found["report"], config, found["unmeasured"]["last"])
        return render_template("parts/quality.html", chart=chart, **found)

    @pages.get("/money")
    @requires(Role.VIEWER)
    def money() -> ResponseReturnValue:
        return render_template("money.html")

    @pages.get("/money/totals")
    @requires(Role.VIEWER)
    @measuring.slot()
    def money_totals() -> ResponseReturnValue:
        from ....lifecycle.monitoring import measure_decisions

        found = measured()
        return render_template(
            "parts/money.html",
            chart=trends.money(found["report"], config, found["unmeasured"]["last"]),
            at_arrival=measure_decisions(context.archive, config, config.periods.recent),
            **found,
        )

    @pages.get("/money/frauds")
    @requires(Role.VIEWER)
    @Bulkhead("the frauds behind live quality", 2).slot()
    def frauds() -> ResponseReturnValue:
        from ....lifecycle.monitoring import measured_frauds

        (filters, errors), found = (
            FraudFilters.parse(request.args),
            measured_frauds(context.archive, config),
        )
        conditions = {"all": "true", "caught": "outcome != 'missed'"}
        conditions |= {name: f"outcome = '{name}'" for name in OUTCOME_WORDS}
        source, order = (
            "SELECT *, 1 AS label, false AS young FROM found",
            "abs(amount) DESC, time DESC, id",
        )
        with context.index.transaction() as cursor:
            queue = Queue.read(cursor, source, conditions, filters, order, found=found)
        views = [(name, OUTCOME_WORDS.get(name, name).capitalize()) for name in conditions]
        shown = {"filters": filters, "errors": errors, "queue": queue, "views": views}
        return render_template("payments.html", heading="Known frauds", section="Money", **shown)

    return pages
