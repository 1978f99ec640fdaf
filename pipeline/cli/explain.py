"""The `explain` command."""

from typing import TYPE_CHECKING, Annotated

import typer

from ..features.formatting import moment, money, probability
from .options import DEFAULT_HOME, HomeOption, JsonOption, open_initialised
from .terminal import printable, show, table

if TYPE_CHECKING:
    from ..explain.explanation import Explanation, Member, Neighbour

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

    from ..archive.archive import Archive
    from ..archive.parties import archived_forms
    from ..explain.lookup import find_score

    archive = Archive(home.archive_uri(config), config.axis)
    id = id.encode(errors="replace").decode()  # argv is any bytes
    record = find_score(archive, config.task, id, window, shard, archived_forms(id, config))

    from ..explain import explanation
    from ..explain.reconstruction import ScoreReconstructor
    from ..registry.registry import Registry

    reconstructor = ScoreReconstructor(
        archive, config, lambda version: Registry(home, config).load(version)
    )
    result = explanation.explain(reconstructor, record)
    show(result, as_json, _describe(result))


def _describe(result: "Explanation") -> str:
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


def _cells(edge: "Member | Neighbour", window: int) -> list[str | int]:
    amount = "" if edge.amount is None else money(edge.amount)
    when = "this" if edge.window == window else edge.window
    return [edge.id, edge.src, edge.dst, moment(edge.time), amount, when]
