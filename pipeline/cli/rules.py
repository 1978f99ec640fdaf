"""The `rules` group of commands."""

import re
from typing import TYPE_CHECKING, Annotated

import typer

from ...streams.errors import ConfigError
from .options import (
    DEFAULT_HOME,
    SOURCES,
    HomeOption,
    JsonOption,
    LabelsOption,
    open_initialised,
    open_with_source,
    with_labels,
)
from .terminal import progress, show, table

if TYPE_CHECKING:
    from ..config import Config, Home
    from ..engine import Policy
    from ..lifecycle.training import RuleTest, Tally

_IN_UTC = re.compile(r"\b(?:hour|isodow)\s*\(\s*time\s*\)", re.I)

rules = typer.Typer(
    help="The rules and lists, from the console or rules.toml.", no_args_is_help=True
)


@rules.command()
def check(home_dir: HomeOption = DEFAULT_HOME, as_json: JsonOption = False) -> None:
    """Check the rules and their lists, and name the line of any mistake."""
    home, config = open_initialised(home_dir, migrate=False)

    from ..policies import read_in_force

    policy, error = read_in_force(home, config)
    if error or not policy:
        raise ConfigError(error)
    source, dated = _source_of(policy, home, config), policy.definition.dated or {}
    sizes = {
        name: len(entries) + len(dated.get(name, ()))
        for name, entries in policy.definition.lists.items()
    }
    rows = [
        [rule.name, _action(rule.action, rule.shadow), " ".join(rule.when.split())]
        for rule in policy.rules
    ]
    lines = [f"{source} is good.", "", table(["rule", "action", "when"], rows)]
    lines += [f"Entries in the list {name}: {size:,}" for name, size in sizes.items()]
    if zone := policy.definition.zone:
        lines += [
            f"The rule {rule.name} reads time in UTC. For {zone}, write local_time."
            for rule in policy.rules
            if _IN_UTC.search(rule.when)
        ]
    found = {"policy": policy.digest, "rules": policy.rules, "lists": sizes}
    show(found | {"console_version": policy.definition.release or None}, as_json, "\n".join(lines))


@rules.command()
def test(
    source: Annotated[
        str | None, typer.Argument(metavar="[SOURCE]", help=f"{SOURCES} Left out: the archive.")
    ] = None,
    labels: LabelsOption = None,
    home_dir: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Show what each rule would have stopped, and what it adds to the model."""
    from ..archive import Archive
    from ..lifecycle.training import ArchiveTrainingSource, RecordedTrainingSource
    from ..policies import read_policy

    overrides = with_labels(source, labels)
    if source is None:
        home, config = open_initialised(home_dir)
        archive = Archive(home.archive_uri(config), config.axis)
        sources = ArchiveTrainingSource.of_shards(archive, config)
    else:
        home, recording, config = open_with_source(home_dir, source, overrides)
        sources = [RecordedTrainingSource(recording, config.spec)]
    policy = read_policy(home, config, for_backtest=True)
    if (kept_in := _source_of(policy, home, config)) and not policy.rules:
        raise ConfigError(f"{kept_in} has no [[rules]] to test.")

    from ..lifecycle.registry import Registry
    from ..lifecycle.training import run_rule_test

    champion = Registry(home, config).serving() if home.has_registry(config) else None
    with progress("Testing windows") as advance:
        report = run_rule_test(sources, config, policy, champion, advance)
    show(report, as_json, f"{_describe(report)}\n{_what_counts(report)}".rstrip())


def _source_of(policy: "Policy", home: "Home", config: "Config") -> str:
    """What a policy was read from, which must exist."""
    if release := policy.definition.release:
        return f"Version {release} of the console's rules"
    if not (path := home.rules_file(config)).exists():
        raise ConfigError(
            f"There is no {path}. Write your rules there or in the console, as "
            "docs/guides/rules.md shows."
        )
    return str(path)


def _action(action: str, shadow: bool) -> str:
    return f"{action} (shadow)" if shadow else action


def _what_counts(report: "RuleTest") -> str:
    """Which payments the precision is over."""
    every, lines = report.all, []
    if report.presumed_licit:
        lines.append("Payments that nobody has labelled count as licit.")
    if every.unlabelled:
        lines.append(f"Precision leaves out {every.unlabelled:,} payments that have no label.")
    if every.undecided:
        young = f", or are younger than {report.mature_after}" if report.mature_after else ""
        lines.append(f"Precision leaves out {every.undecided:,} that are in dispute{young}.")
    if every.young_frauds:
        lines.append('The frauds that are known among those follow a "+".')
    return "\n".join(lines)


def _describe(report: "RuleTest") -> str:
    header = ["payments", "frauds", "precision", "money", "fraud money"]

    def cells(tally: "Tally") -> list[str]:
        precision = "" if tally.precision is None else f"{tally.precision:.3f}"
        frauds = f"{tally.frauds:,}" + (f" + {tally.young_frauds:,}" if tally.young_frauds else "")
        money = (f"{each:,.2f}" for each in (tally.money, tally.fraud_money))
        return [f"{tally.payments:,}", frauds, precision, *money]

    def row(name: str, action: str, tally: "Tally") -> list[str]:
        return [name, action, *cells(tally)]

    named = [(each.name, _action(each.action, each.shadow), each) for each in report.rules]
    fired = [row(name, action, each.fired) for name, action, each in named]
    together = row("(flagged in all)", "", report.flagged)
    if report.model is None:
        rows = [*fired, together, row("(all payments)", "", report.all)]
        return f"{table(['rule', 'action', *header], rows)}\n\nThere is no champion to add to."
    first = table(["rule", "action", *header], [*fired, row("(all payments)", "", report.all)])
    if not report.unseen.payments:
        return f"{first}\n\nModel {report.model} was fitted on them all, so cannot be judged here."
    added = [row(name, action, each.beyond_model) for name, action, each in named]
    added += [row("(the model alone)", "", report.flagged_by_model), together]
    return (
        f"{first}\n\nWhere each rule overrules model {report.model} at {report.at}, among the "
        f"{report.unseen.payments:,} payments that it has not seen:\n"
        + table(["rule", "action", *header], added)
    )
