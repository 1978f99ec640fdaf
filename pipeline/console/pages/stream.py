"""How the stream is doing. Each part that may be slow is a request of its own."""

from contextlib import suppress
from functools import lru_cache

from flask import Blueprint, render_template
from flask.typing import ResponseReturnValue

from ....streams.errors import DeftstreamError
from .. import trends
from ..bulkhead import Bulkhead
from ..context import AppContext


def blueprint(desk: AppContext) -> Blueprint:
    pages = Blueprint("stream", __name__)

    @pages.get("/stream")
    def stream() -> ResponseReturnValue:
        return render_template("stream.html")

    @pages.get("/stream/wavelets")
    def wavelets() -> ResponseReturnValue:
        with desk.index.reading() as reader:
            found = trends.wavelets(reader, desk.config)
        return render_template("parts/wavelets.html", wavelets=found)

    @pages.get("/stream/health")
    @Bulkhead("Kafka and MLflow").taken()
    def health() -> ResponseReturnValue:
        from ...operations.status import examine, lag  # which bring MLflow

        findings, behind = examine(desk.home, desk.config), None
        if findings["worker"].state != "unknown":
            with suppress(DeftstreamError):  # the next findings will say why
                behind = lag(desk.cluster(), desk.config)
        with desk.index.reading() as reader:
            pulse = trends.pulse(reader)
        return render_template("parts/health.html", findings=findings, lag=behind, pulse=pulse)

    @pages.get("/stream/flow")
    @Bulkhead("the archive", 2).taken()
    def flow() -> ResponseReturnValue:
        alarms = desk.logbook.alarms()
        with desk.index.reading() as reader:
            return render_template(
                "parts/flow.html",
                charts=trends.flow(reader, desk.archive, desk.config, alarms),
                alarms=alarms[::-1][:10],
                rejected=trends.rejected(reader),
            )

    @lru_cache(1)
    def quality_at(_: tuple[int, ...]) -> str:
        from ...retraining.monitoring.quality import measure

        report = measure(desk.archive, desk.config)
        chart = trends.quality(report, desk.config)
        return render_template("parts/quality.html", report=report, chart=chart)

    @pages.get("/stream/quality")
    @Bulkhead("live quality").taken()
    def quality() -> ResponseReturnValue:
        return quality_at(tuple(each.sequence for each in desk.index.last.values()))

    return pages
