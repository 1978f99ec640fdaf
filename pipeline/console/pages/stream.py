"""The page on the stream's health. Each part that may be slow is a request of its own."""

from contextlib import suppress
from functools import lru_cache

from flask import Blueprint, render_template
from flask.typing import ResponseReturnValue

from ....streams.errors import DeftstreamError
from .. import trends
from ..bulkhead import Bulkhead
from ..context import AppContext


def blueprint(context: AppContext) -> Blueprint:
    """The routes under `/stream`."""
    pages = Blueprint("stream", __name__)

    @pages.get("/stream")
    def stream() -> ResponseReturnValue:
        return render_template("stream.html")

    @pages.get("/stream/wavelets")
    def wavelets() -> ResponseReturnValue:
        with context.index.transaction() as cursor:
            found = trends.wavelets(cursor, context.config)
        return render_template("parts/wavelets.html", wavelets=found)

    @pages.get("/stream/health")
    @Bulkhead("Kafka and MLflow").slot()
    def health() -> ResponseReturnValue:
        from ...operations.status import examine, lag  # slow: they import MLflow

        findings, behind = examine(context.home, context.config), None
        if findings["worker"].state != "unknown":
            with suppress(DeftstreamError):  # the next findings will say why
                behind = lag(context.cluster(), context.config)
        with context.index.transaction() as cursor:
            summary = trends.summary(cursor)
        return render_template("parts/health.html", findings=findings, lag=behind, summary=summary)

    @pages.get("/stream/flow")
    @Bulkhead("the archive", 2).slot()
    def flow() -> ResponseReturnValue:
        alarms = context.metadata_store.alarms()
        with context.index.transaction() as cursor:
            return render_template(
                "parts/flow.html",
                charts=trends.flow(cursor, context.archive, context.config, alarms),
                alarms=alarms[::-1][:10],
                rejected=trends.rejected(cursor),
            )

    @lru_cache(1)
    def quality_at(_sequences: tuple[int, ...]) -> str:
        """The shards' last commits are only the cache's key."""
        from ...retraining.monitoring.quality import measure

        report = measure(context.archive, context.config)
        chart = trends.quality(report, context.config)
        return render_template("parts/quality.html", report=report, chart=chart)

    @pages.get("/stream/quality")
    @Bulkhead("live quality").slot()
    def quality() -> ResponseReturnValue:
        return quality_at(tuple(each.sequence for each in context.index.last.values()))

    return pages
