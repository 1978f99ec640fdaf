"""The `demo` command."""

import shutil
import sys
import textwrap
from contextlib import ExitStack
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from ..options import DEFAULT_HOME, HomeOption, JsonOption, open_home
from ..processes import invitation, serve_console
from ..terminal import interrupt_on_signals, log, show, show_epoch, table

if TYPE_CHECKING:
    from .report import Exchange, Report

_TRANSPORTS = {
    "kafka": "Apache Kafka and the Faust worker",
    "in-process": "in process, with no broker",
}
_OPEN_ALERTS = (
    "The console opens on the cases. The last windows' labels were kept back, so those under\n"
    '"With open alerts" are for you to judge.'
)
_OWN_RULE = (
    "Under Rules is the rule that blocked the payment, with who drafted it and who approved it.\n"
    "Draft one of your own. To approve it, sign out, and in again with another name and the token\n"
    "below. Then POST a payment like the one above, with a new id, to {}"
)


def demo(
    no_kafka: Annotated[
        bool, typer.Option("--no-kafka", help="Run the engine in process.")
    ] = False,
    with_console: Annotated[
        bool, typer.Option("--console", help="Then serve the console on the results, until Ctrl-C.")
    ] = False,
    home_dir: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Train on Bitcoin-OTC, stream it through Kafka, retrain on the way, and block a payment."""
    interrupt_on_signals()
    from ...services.operations import open_listener
    from .plan import claim

    with ExitStack() as stack:
        hand_over = stack.enter_context(claim(home := open_home(home_dir)))
        listener = None
        if with_console:  # first, so that a mistake in its settings does not cost a whole demo
            listener = stack.enter_context(open_listener(home.config().console, or_any_port=True))
        log.info("Loading torch and MLflow")
        from .ending import running, serving
        from .plan import PLANS
        from .run import run_demo

        report = run_demo(
            home, kafka=not no_kafka, withhold_last_labels=with_console, on_epoch=show_epoch
        )
        if listener is None:
            show(report, as_json, _describe(report))
            return
        hand_over()
        plan = PLANS[report.data]
        if report.transport == "kafka":
            stack.enter_context(running(home, plan))
        decisions, _ = stack.enter_context(serving(home, home.config(plan.settings)))

        def announce(url: str) -> None:
            hints = f"{_OPEN_ALERTS}\n{_OWN_RULE.format(decisions)}"
            text = f"{_describe(report)}\n\n{hints}\n{invitation(url)}"
            show(asdict(report) | {"console": url, "decisions": decisions}, as_json, text)

        serve_console(home, home.config(plan.settings), listener, announce)


def _describe_exchange(exchange: "Exchange") -> str:
    """The demo's HTTP request and the server's answer, as indented lines of the report."""
    answer = exchange.answer
    score = "" if answer.score is None else f", with the score {answer.score:.3f}"
    reasons = (
        textwrap.fill(r.text, 96, initial_indent="  - ", subsequent_indent="    ")
        for r in answer.reasons
    )
    request = msgspec.json.encode(exchange.request).decode()
    return "\n".join(
        [f"  POST /v1/decisions {request}", f"  {answer.action.upper()}{score}", *reasons]
    )


def _describe(report: "Report") -> str:
    unseen = report.unseen
    verdicts = {1: "illicit", 0: "licit", None: ""}
    top = [
        [f"{each.score:.3f}", each.id, each.src, each.dst, each.time, verdicts[each.label]]
        for each in report.top_alerts
    ]
    home = "" if report.home == str(DEFAULT_HOME) else f' --home "{report.home}"'
    program = "deftstream" if shutil.which("deftstream") else sys.argv[0]  # as under make
    notes = "".join(f"Note       {note}\n" for note in report.fallbacks)
    retraining = report.retraining.detail
    if (window := report.retraining.first_window) is not None:
        retraining += f" It took over at window {window}, with no stop."
    retraining = textwrap.fill(retraining, 85).replace("\n", "\n" + " " * 11)
    return f"""
Data       {report.data}
Transport  {_TRANSPORTS[report.transport]}
{notes}Model      DEFT-T, version {report.model}, trained on {report.device}, split {report.split}
Retraining {retraining}
Counts     {report.edges:,} edges in, {report.scores:,} scores out, in {report.windows} windows
           {report.alerts:,} alerts, {report.rejected:,} rejected records
Time       {report.seconds:.0f} s

Unseen windows, from {unseen.first_window} on: {unseen.scores:,} edges, {unseen.illicit:,} illicit
  PR-AUC       {unseen.pr_auc:.3f}  (base rate {unseen.base_rate:.3f})
  Minority F1  {unseen.minority_f1:.3f}

Top alerts
{table(["score", "edge", "from", "to", "time (UTC)", "truth"], top)}

A new payment, decided over HTTP under a rule that was drafted, tried and approved just before
{_describe_exchange(report.decision)}

Look further: {program} console{home}
              {program} explain {report.top_alerts[0].id if report.top_alerts else "ID"}{home}
              {program} query "FROM alerts ORDER BY score DESC LIMIT 20"{home}"""
