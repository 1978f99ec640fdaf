"""The page on the stream's health. Each part that may be slow is a request of its own."""

import time
from contextlib import suppress

from flask import Blueprint, render_template, request
from flask.typing import ResponseReturnValue

from ....streams.errors import DeftstreamError
from ...runtime.heartbeats import SHARDS
from .. import rejected, trends
from ..bulkhead import Bulkhead
from ..context import AppContext
from ..traffic import read_traffic
from ..users import Role, requires

_COUNT_HOLDS_S = 40


def blueprint(context: AppContext) -> Blueprint:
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
        from ...operations.status import examine, lag  # slow: they import MLflow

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
        reason, text = (request.args.get(name, "").strip() or None for name in ("reason", "q"))
        page = request.args.get("page", 1, type=int)
        with context.index.transaction() as cursor:
            found = rejected.find(cursor, context.config, reason=reason, text=text, page=page)
            counts = rejected.counts(cursor)
        shown = {"reason": reason, "text": text, "kept": rejected.KEPT}
        return render_template("rejected.html", found=found, counts=counts, **shown)

    return pages
