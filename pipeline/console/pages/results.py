"""How well fraud is being caught: live quality, money, and each rule's hits."""

from functools import lru_cache
from typing import Any

from flask import Blueprint, render_template
from flask.typing import ResponseReturnValue

from .. import trends
from ..bulkhead import Bulkhead
from ..context import AppContext
from ..rule_results import read_rule_results
from ..users import Role, requires


def blueprint(context: AppContext) -> Blueprint:
    """The routes under `/money` and `/rules`, and the part `/stream/quality`."""
    pages, config, measuring = (
        Blueprint("results", __name__),
        context.config,
        Bulkhead("live quality"),
    )

    @lru_cache(1)
    def measured_at(_sequences: tuple[int, ...]) -> dict[str, Any]:
        """The shards' last commits are only the cache's key."""
        from ...retraining.monitoring.quality import measure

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
        from ...retraining.monitoring.arrival_quality import measure_decisions

        found = measured()
        return render_template(
            "parts/money.html",
            chart=trends.money(found["report"], config, found["unmeasured"]["last"]),
            at_arrival=measure_decisions(context.archive, config, config.periods.recent),
            **found,
        )

    @pages.get("/rules")
    @requires(Role.VIEWER)
    def rules() -> ResponseReturnValue:
        return render_template("rules.html")

    @pages.get("/rules/hits")
    @requires(Role.VIEWER)
    @Bulkhead("the rules' hits", 2).slot()
    def rule_hits() -> ResponseReturnValue:
        with context.index.transaction() as cursor:
            return render_template("parts/rules.html", results=read_rule_results(cursor, context))

    return pages
