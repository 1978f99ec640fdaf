"""The search for payments that did not alert too; rules' hits; money; and rejected records."""

import re

from deftstream.pipeline.features import money
from deftstream.pipeline.query import query
from deftstream.pipeline.services.console import search, window_range
from tests.chaos.workers import wait_for
from tests.pipeline.services.console.desk import Desk
from tests.pipeline.services.serve.conftest import site as site
from tests.rig import DAY, ORIGIN
from tests.support import edge


def words(html):
    return " ".join(re.sub(r"<[^>]+>", " ", html).split())


def found(console, only, text):
    return words(console.get("/search/results", only=only, q=text))


def test_any_payment_is_found_with_what_became_of_it(open_console, recording, eager_model):
    console = open_console(recording, eager_model)
    quiet = 'FROM scores WHERE NOT alert AND "window" = 15 LIMIT 1'
    [quiet], alert = query(console.context.archive, quiet).to_pylist(), console.alerts[-1]
    assert f"no alert {quiet['score']:.3f}" in found(console, "payment", quiet["id"])
    page = found(console, "payment", alert["id"])
    assert f"review {alert['score']:.3f}" in page and re.search(r"C-\d+", page)
    assert "There is none in the archive" in found(console, "payment", "none")


def test_a_case_does_not_hide_an_account_with_its_id(desk):
    desk.day({"pay": ("C-1", "shop", 100)})
    page = desk.console.get("/search", q="C-1")
    assert 'href="/case?id=C-1"' in page and "only=account" in page
    assert "pay" in found(desk.console, "account", "C-1").split()
    assert 'href="/case?id=C-1"' in desk.console.get("/search", q="c-1")


def test_an_accounts_payments_are_each_on_one_page(
    open_console, recording, eager_model, monkeypatch
):
    monkeypatch.setattr(window_range, "MOST_EDGES", 400)
    console, ids, further = open_console(recording, eager_model), [], {}
    busiest = "SELECT dst FROM edges GROUP BY dst ORDER BY count(*) DESC LIMIT 1"
    account = query(console.context.archive, busiest)["dst"][0].as_py()
    while further is not None:
        with console.context.index.transaction() as cursor:
            page = search.search(cursor, console.context, "account", account, **further)
        ids, further = ids + [each["id"] for each in page.payments], page.further
    own = [each["id"] for each in recording.edges.to_pylist() if account in each.values()]
    assert len(own) > 100 and sorted(ids) == sorted(own)


def test_a_decision_shows_before_and_after_its_window_closes_and_counts_for_its_rule(
    site, open_console
):
    site.configure(partitions=1)
    site.write_rules('[[rules]]\nname = "huge"\nwhen = "amount > 500"\naction = "block"\n')
    desk = Desk(site.rig, open_console)
    desk.day({"first": ("a", "b", 1)})
    payment = edge("pay", ORIGIN + DAY, amount=900)
    site.start().wait_until_ready().decide(payment)
    wait_for(lambda: "block" in found(desk.console, "payment", "pay"), "the decision", every_s=0.2)
    assert "Rules: huge Not archived yet" in found(desk.console, "payment", "pay")
    desk.day({"pay": ("a", "b", 900)})
    page = found(desk.console, "payment", "pay")
    assert "block Rules: huge review by rule Rules: large" in page and "by the rules alone" in page
    assert "at arrival 1 900.00" in words(desk.console.get("/rules/hits"))


def test_a_rules_precision_is_over_the_hits_whose_outcome_is_known(desk):
    desk.day(
        {id: (id, "shop", amount) for id, amount in zip("abcde", range(50, 300, 50), strict=True)}
    )
    assert "at close 4 700.00 0 0 no labels yet" in words(desk.console.get("/rules/hits"))
    for id, verdict in {"b": "not_fraud", "d": "fraud", "e": "fraud"}.items():
        desk.console.post(f"/alert/verdict?id={id}", verdict=verdict)
    page = words(desk.console.get("/rules/hits"))
    assert "large review amount &gt;= 100 A large payment at close 4 700.00 2 1 67% 450.00" in page


def test_a_rules_unreported_hits_are_licit_where_only_chargebacks_come(desk):
    desk.day({f"p{n}": (f"c{n}", "shop", 100) for n in range(11)})
    labels = [("p0", "fraud"), ("p0", "pending"), ("p1", "under_review")]
    for n, (id, label) in enumerate(labels):
        record = {"kind": "edge", "id": id, "label": label, "known_at": ORIGIN + DAY + n}
        desk.rig.send(record, topic="labels")
    desk.day({"small": ("c0", "shop", 1)})
    page = words(desk.console.get("/rules/hits"))
    assert "at close 11 1,100.00 1 9 10% 100.00" in page
    assert "What nobody has reported counts as not fraud." in page


def test_money_caught_and_missed_is_the_archives(open_console, recording, eager_model):
    console = open_console(recording, eager_model)
    [sums] = query(
        console.context.archive,
        """SELECT sum(amount) FILTER (alert) AS caught, sum(amount) FILTER (NOT alert) AS missed
        FROM scores SEMI JOIN (FROM labels WHERE label = 1 AND "window" <= 20) USING (id)
        WHERE NOT in_sample""",
    ).to_pylist()
    page = words(console.get("/money/totals"))
    assert "Period 2024-01-10 until 2024-01-21" in page
    assert f"Caught {money(sums['caught'])}" in page and f"Missed {money(sums['missed'])}" in page


def test_each_rejected_record_can_be_found_with_its_cause(rig, open_console):
    rig.configure(partitions=2)
    desk = Desk(rig, open_console)
    rig.send(*(edge(f"bad-{n}", "yesterday") for n in range(10)), partition=0)
    desk.work()
    rig.send(edge("bad-last", "tomorrow"), partition=1)
    desk.work()
    page = words(desk.console.get("/stream/rejected"))
    assert re.findall(r"\d\d (bad-\w+)", page) == ["bad-last", *(f"bad-{9 - n}" for n in range(10))]
    page = words(desk.console.get("/stream/rejected", q="BAD-7"))
    assert "&#39;yesterday&#39; is not a time" in page and "bad-6" not in page
