"""The commands that inspect a stream: `status`, `query` and `explain`."""

import textwrap
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from ..features import moment, money, probability
from .options import DEFAULT_HOME, HomeOption, JsonOption, open_initialised
from .terminal import log, printable, show, table

if TYPE_CHECKING:
    from ..explain import Explanation, Member, Neighbour

_STATE_WIDTH = 9


def status(home_dir: HomeOption = DEFAULT_HOME, as_json: JsonOption = False) -> None:
    """Say whether the broker, topics, worker, archive, champion and trainer are well."""
    home, config = open_initialised(home_dir, migrate=False)

    from ..services.operations import examine

    findings = examine(home, config)
    lines, width = [], max(map(len, findings)) + 2
    for name, finding in findings.items():
        head = f"{name:{width}}{finding.state:{_STATE_WIDTH}}"
        indent = " " * len(head)
        for text in filter(None, (finding.detail, finding.remedy)):
            lines += textwrap.wrap(
                printable(text),
                100,
                initial_indent=head,
                subsequent_indent=indent,
                break_long_words=False,
                break_on_hyphens=False,
            )
            head = indent
    well = all(each.state != "down" for each in findings.values())
    show({"stream": config.stream.name, "well": well, "parts": findings}, as_json, "\n".join(lines))
    if not well:
        raise typer.Exit(1)


_MAX_ROWS_SHOWN = 200


def query(
    sql: Annotated[str, typer.Argument(metavar="SQL", help='Such as "FROM alerts LIMIT 5".')],
    home_dir: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Run SQL over the archive, with DuckDB.

    The tables are edges, nodes, labels, applied_labels, scores, alerts, revisions, suspects,
    account_scores,
    shadow_scores, windows, collected, rejected, gaps, alarms, jobs and actions.
    """
    from ..archive import Archive
    from ..query import query as run_query

    home, config = open_initialised(home_dir, migrate=False)
    result = run_query(Archive(home.archive_uri(config), config.axis), sql)
    if as_json:
        encoder = msgspec.json.Encoder(enc_hook=str, decimal_format="number")
        print(encoder.encode(result.to_pylist()).decode())
    elif result.num_columns:
        shown = [column.to_pylist() for column in result.slice(0, _MAX_ROWS_SHOWN).columns]
        print(table(result.column_names, list(zip(*shown, strict=True))))
        if len(result) > _MAX_ROWS_SHOWN:
            log.info(
                "%s rows in all. Use --json for them all, or COPY (…) TO 'FILE'.",
                f"{len(result):,}",
            )


_LABELS = {1: "illicit", 0: "licit", None: ""}
_COLUMNS = ["transaction", "from", "to", "time", "amount", "window"]


def explain(
    id: Annotated[str, typer.Argument(metavar="ID", help="A transaction's, or an account's.")],
    window: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=-(2**62),
            max=2**62,
            help="Left out: the latest in which it alerted, or else was scored.",
        ),
    ] = None,
    shard: Annotated[int | None, typer.Option(metavar="N", min=0, help="Left out: any.")] = None,
    home_dir: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Say which features and neighbouring transactions raised an archived score."""
    home, config = open_initialised(home_dir)

    from ..archive import Archive, archived_forms
    from ..explain import find_score

    archive = Archive(home.archive_uri(config), config.axis)
    id = id.encode(errors="replace").decode()  # argv is any bytes
    record = find_score(archive, config.task, id, window, shard, archived_forms(id, config))

    from ..explain import ScoreReconstructor, explanation
    from ..lifecycle.registry import Registry

    reconstructor = ScoreReconstructor(
        archive, config, lambda version: Registry(home, config).load(version)
    )
    result = explanation.explain(reconstructor, record)
    show(result, as_json, _describe_explanation(result))


def _describe_explanation(result: "Explanation") -> str:
    subject = f"Account {printable(result.id)}"
    if result.kind == "edge":
        ends = f"from {printable(result.src)} to {printable(result.dst)}"
        subject = f"Transaction {printable(result.id)}, {ends}"
        subject += "" if result.amount is None else f", of {money(result.amount)}"
    verdict = "an alert" if result.alert else "no alert"
    verdict += ", as its model was fitted on it" if result.in_sample and not result.alert else ""
    features = [[probability(each.score_without), each.text] for each in result.features]
    transactions = [
        [probability(each.score_without), *_cells(each, result.window), _LABELS[each.label]]
        for each in result.transactions
    ]
    header = ["without it", *_COLUMNS, "known as"]
    paragraphs = [
        f"{subject}, at {moment(result.time)}, in window {result.window}.\n"
        f"Its score of {probability(result.score)} is {verdict}. "
        f"Model version {result.model} has the threshold {probability(result.threshold)}.",
        *_suspicion(result),
        table(["without it", "feature"], features) if features else "No feature raised it.",
        table(header, transactions) if transactions else "No other transaction raised it.",
    ]
    if features or transactions:
        paragraphs.append(
            f"Without all of these, it would score {probability(result.score_without)}."
        )
    for pattern in result.patterns:
        rows = [_cells(each, result.window) for each in pattern.transactions]
        paragraphs.append(f"It is part of {pattern.title}:\n{table(_COLUMNS, rows)}")
    return "\n\n".join(paragraphs)


def _suspicion(result: "Explanation") -> list[str]:
    if result.first_score == result.score:
        return []
    when = "" if result.revised_in is None else f" by the close of window {result.revised_in}"
    return [
        f"Its first score was {probability(result.first_score)}. The suspicion on the payments "
        f"around it{when} made the difference, and is held fixed below."
    ]


def _cells(edge: "Member | Neighbour", window: int) -> list[str | int]:
    """A transaction's row under `_COLUMNS`. `window` is that of the score being explained."""
    amount = "" if edge.amount is None else money(edge.amount)
    if edge.original_amount not in (None, edge.amount):
        amount += f" ({edge.original_currency} {money(edge.original_amount or 0)})"
    if edge.status not in (None, "completed"):
        amount += f" {edge.status}"
    when = "this" if edge.window == window else edge.window
    return [edge.id, edge.src, edge.dst, moment(edge.time), amount, when]
