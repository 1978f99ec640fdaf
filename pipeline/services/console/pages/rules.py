"""The rules and lists: what is in force, drafts and proposals, and every version."""

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from flask import Blueprint, abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from .....streams.errors import ConfigError
from .....streams.windowing import FOREVER, NEVER
from ....archive import SERVERS
from ....config import Rule, SettingError, as_typed, entries_in
from ....engine import ACTIONS, Policy, PolicyDefinition, names_for
from ....policies import LONGEST_TEXT, Entry, Proposal, read_in_force
from ..audit import Actor
from ..backend import AppContext
from ..explainer import Bulkhead
from ..queries import Queue
from ..rules.actions import RuleActions
from ..rules.results import HitFilters, read_hits, read_rule_results
from ..rules.views import ListFilters, PageFilters, entries_of
from ..security import Role, current_actor, flash_errors, may, requires


def blueprint(context: AppContext) -> Blueprint:
    """The routes under `/rules` that only show."""
    pages, hits = Blueprint("rules", __name__, url_prefix="/rules"), Bulkhead("the rules' hits", 3)
    config, changes = context.config, context.rule_changes

    def readers(list_name: str) -> list[Rule]:
        book = changes.book()
        bare = PolicyDefinition.of(list(book.rules.values()), dict.fromkeys(book.lists, ()), config)
        try:
            return Policy(bare, config).readers_of(list_name)
        except SettingError:  # which the page of rules shows
            return [each for each in bare.rules if list_name.lower() in each.when.lower()]

    @pages.get("")
    @requires(Role.VIEWER)
    def overview() -> ResponseReturnValue:
        return render_template("rules.html", changes=changes)

    @pages.get("/problems")
    @requires(Role.VIEWER)
    @Bulkhead("the rules' files", 2).slot()
    def problems() -> ResponseReturnValue:
        """Why the rules may not be in force as they are written, here or on any server."""
        is_here = context.home.rules_file(config).exists() or changes.book().version
        found = [read_in_force(context.home, config).error] if is_here else []
        for server in SERVERS.running(context.archive.store):
            own = (each for each in server.state.warnings if each.startswith("The rules"))
            found += (
                f"On {server.host}: {each}"
                for each in own
                if not (found and found[0] and each.endswith(found[0]))
            )
        return render_template("parts/problems.html", problems=list(filter(None, found)))

    @pages.get("/hits")
    @requires(Role.VIEWER)
    @hits.slot()
    def rule_hits() -> ResponseReturnValue:
        with context.index.transaction() as cursor:
            results = read_rule_results(cursor, context, request.args.get("only"))
        return render_template("parts/rules.html", results=results, changes=changes)

    @pages.get("/payments")
    @requires(Role.VIEWER)
    @hits.slot()
    def payments() -> ResponseReturnValue:
        filters, errors = HitFilters.parse(request.args)
        with context.index.transaction() as cursor:
            queue = read_hits(cursor, context, filters)
        views = [("all", "All"), ("fraud", "Fraud"), ("licit", "Not fraud")]
        heading = f"Hits of {filters.rule}, at {filters.at}"
        shown = {"filters": filters, "errors": errors, "queue": queue, "views": views}
        return render_template("payments.html", heading=heading, section="Rules", **shown)

    @pages.get("/proposal")
    @requires(Role.VIEWER)
    def proposal() -> ResponseReturnValue:
        found = _requested(context)
        lists = {each.list_name for each in found.change.entries if not found.takes_over}
        return render_template(
            "proposal.html",
            proposal=found,
            is_own=found.author.may_be(current_actor().person),
            in_shadow=found.trial and changes.book().rules.get(found.trial.name) == found.trial,
            readers={name: readers(name) for name in sorted(lists)},
        )

    @pages.get("/proposal/backtest")
    @requires(Role.VIEWER)
    def backtest() -> ResponseReturnValue:
        # Asked for first, or a task that is just ending would seem to have left no result.
        task = context.background.latest(request.args.get("id", ""))
        task = task and replace(task)
        return render_template(
            "parts/backtest.html", task=task, result=_requested(context).backtest
        )

    @pages.get("/list")
    @requires(Role.VIEWER)
    def entries() -> ResponseReturnValue:
        filters, errors = ListFilters.parse(request.args)
        queue = entries_of(changes.book(), filters, context.stream_time(), config)
        views = [("all", "All"), ("current", "In force"), ("ended", "Ended")]
        shown = {"filters": filters, "errors": errors, "queue": queue, "views": views}
        return render_template("list.html", readers=readers(filters.name), **shown)

    @pages.get("/versions")
    @requires(Role.VIEWER)
    def versions() -> ResponseReturnValue:
        (filters, errors), book = PageFilters.parse(request.args), changes.book()
        queue = Queue.of(book.releases[::-1], filters.page)
        shown = {"filters": filters, "errors": errors, "queue": queue, "views": []}
        return render_template("rule_versions.html", latest=book.version, **shown)

    return pages


def editing_blueprint(context: AppContext) -> Blueprint:
    """The routes under `/rules` by which they are changed."""
    pages = Blueprint("rule_edits", __name__, url_prefix="/rules")
    config, changes, actions = context.config, context.rule_changes, RuleActions(context)

    def editor(rule: Rule | None, comment: str, error: str = "") -> str:
        names = names_for(PolicyDefinition.of([], {}, config), config)
        local = ["local_time"] if names.zone else []
        return render_template(
            "rule_draft.html",
            rule=rule or Rule("", "", "review"),
            comment=comment,
            error=error,
            names=list(dict.fromkeys([*(each.name for each in names.each), *local])),
            book=changes.book(),
            actions=ACTIONS,
            longest=LONGEST_TEXT,
        )

    def act(step: Callable[[Actor], str], page: str, **arguments: Any) -> ResponseReturnValue:
        with flash_errors():
            flash(step(current_actor()))
        is_gone = page == "rules.proposal" and all(p.id != arguments["id"] for p in changes.open())
        return redirect(url_for("rules.overview") if is_gone else url_for(page, **arguments), 303)

    def on_proposal(
        step: Callable[[Actor, str, str], str], field: str = "seen"
    ) -> ResponseReturnValue:
        id, given = request.args.get("id", ""), request.form.get(field, "")[:LONGEST_TEXT]
        return act(lambda actor: step(actor, id, given), "rules.proposal", id=id)

    @pages.get("/draft")
    @requires(Role.ANALYST)
    def form() -> ResponseReturnValue:
        if "id" in request.args:
            return editor((draft := _requested(context)).drafted, draft.comment)
        return editor(changes.book().rules.get(request.args.get("name", "")), "")

    @pages.post("/check")
    @requires(Role.ANALYST)
    def check() -> ResponseReturnValue:
        rule, error = _typed_rule(), ""
        try:
            changes.check(replace(rule, name=rule.name or "unnamed"))
        except ConfigError as mistake:
            error = str(mistake)
        replaces = rule.name in changes.book().rules
        return render_template("parts/rule_check.html", rule=rule, error=error, replaces=replaces)

    @pages.post("/draft")
    @requires(Role.ANALYST)
    def save() -> ResponseReturnValue:
        rule, comment = _typed_rule(), _typed("comment")
        try:
            draft = actions.draft(current_actor(), rule, comment, request.args.get("id", ""))
        except ConfigError as error:
            return editor(rule, comment, str(error)), 400
        flash("The draft is saved. It has no effect until it is released.")
        return redirect(url_for("rules.proposal", id=draft.id), 303)

    @pages.post("/remove")
    @requires(Role.ANALYST)
    def remove() -> ResponseReturnValue:
        name, comment = request.args.get("name", ""), _typed("comment")
        return act(lambda actor: actions.propose_removal(actor, name, comment), "rules.overview")

    @pages.post("/proposal/backtest")
    @requires(Role.ANALYST)
    def start_backtest() -> ResponseReturnValue:
        return on_proposal(lambda _actor, id, _seen: actions.backtest(id))

    @pages.post("/proposal/trial")
    @requires(Role.ANALYST)
    def start_trial() -> ResponseReturnValue:
        return on_proposal(actions.start_trial)

    @pages.post("/proposal/request")
    @requires(Role.ANALYST)
    def ask() -> ResponseReturnValue:
        return on_proposal(actions.request)

    @pages.post("/proposal/approve")
    @requires(Role.ANALYST)
    def approve() -> ResponseReturnValue:
        takeovers = [each.id for each in changes.open() if each.takes_over]
        if request.args.get("id") in takeovers and not may("rule_edits.take_over"):
            abort(403, "Nothing was changed. Only administrators take the rules over from a file.")
        return on_proposal(actions.approve)

    @pages.post("/proposal/drop")
    @requires(Role.ANALYST)
    def drop() -> ResponseReturnValue:
        return on_proposal(actions.drop, "why")

    @pages.post("/list/add")
    @requires(Role.ANALYST)
    def add_entries() -> ResponseReturnValue:
        def propose(actor: Actor) -> str:
            values = list(entries_in(request.form.get("values", "").splitlines(), "The ids"))
            span = _ticks(context, "start", NEVER), _ticks(context, "end", FOREVER)
            return actions.propose_entries(
                actor, _typed("list"), values, Entry(_typed("reason"), *span)
            )

        return act(propose, "rules.entries", name=request.args.get("name"))

    @pages.post("/list/remove")
    @requires(Role.ANALYST)
    def remove_entries() -> ResponseReturnValue:
        name, values = request.args.get("name", ""), request.form.getlist("value")
        return act(
            lambda actor: actions.propose_entries(actor, name, values, None),
            "rules.entries",
            name=name,
        )

    @pages.post("/rollback")
    @requires(Role.ANALYST)
    def roll_back() -> ResponseReturnValue:
        version = request.form.get("version", 0, type=int)
        return act(lambda actor: actions.propose_rollback(actor, version), "rules.overview")

    @pages.post("/take-over")
    @requires(Role.ADMINISTRATOR)
    def take_over() -> ResponseReturnValue:
        return act(actions.propose_takeover, "rules.overview")

    return pages


def _requested(context: AppContext) -> Proposal:
    try:
        return context.rule_changes.find(request.args.get("id", ""))
    except ConfigError as error:
        abort(404, str(error))


def _typed(field: str) -> str:
    return as_typed(request.form.get(field, ""))


def _typed_rule() -> Rule:
    action: Any = request.form.get("action")
    if action not in ACTIONS:
        abort(400, f"A rule's action is one of: {', '.join(ACTIONS)}.")
    return Rule(_typed("name"), _typed("when"), action, "shadow" in request.form, _typed("reason"))


def _ticks(context: AppContext, field: str, if_empty: int) -> int:
    """A form's step, or its time in UTC."""
    axis = context.config.axis
    try:
        if not (text := _typed(field)):
            return if_empty
        time = int(text) if axis.stepped else datetime.fromisoformat(text)
        return axis.ticks(
            time if isinstance(time, int) or time.tzinfo else time.replace(tzinfo=UTC)
        )
    except (ValueError, OverflowError):
        wanted = "a step" if axis.stepped else "a time such as 2025-01-31 08:00"
        raise ConfigError(f"Give the {field} as {wanted}.") from None
