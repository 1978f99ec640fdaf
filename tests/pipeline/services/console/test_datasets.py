"""A case is worked in a browser on real-sized data. Screenshots are left in the test's folder."""

import re

import pytest
from playwright.sync_api import expect

from deftstream.pipeline.archive import Archive
from deftstream.pipeline.cli.options import open_with_source
from deftstream.pipeline.lifecycle.registry import Registry
from deftstream.pipeline.services.console import create_app, open_context
from tests.pipeline.services.console.browsing import LAPTOP, PHONE
from tests.support import fit, register, stream_into

pytestmark = pytest.mark.long

TIDE = {
    "window": {"length": "1d"},
    "labels": {"file": {"delay": "30d"}},
    "edges": {"categories": ["type"]},
}


@pytest.mark.parametrize("name", ["tide", "fraud-handbook"])
def test_a_case_is_worked_and_every_page_opens(name, dataset, cluster, tmp_path, visit, look):
    file = dataset(name) / "transactions.parquet"
    settings = {
        "train": {"split": "70/45", "scorer": "trees"},
        "arrival": {"enabled": False},
        "kafka": {"bootstrap": cluster.bootstrap},
        "stream": {"name": f"browsing-{name}"},
    }
    if name == "tide":
        home, source, config = open_with_source(tmp_path / "home", str(file), settings | TIDE)
    else:
        home, source, config = open_with_source(tmp_path / "home", name, settings)
    registry = Registry(home, config)
    registry.promote(register(registry, fit(source, config)))
    stream_into(Archive(home.archive_uri(config), config.axis), source, config, registry.champion())
    cluster.create_topics(config.topic_names, 1)

    with open_context(home, config) as context:
        page = visit(create_app(context, ""))
        page.set_viewport_size(LAPTOP)
        assert "To work" in look(page, "cases")
        page.locator("tbody th a").first.click()
        alerts = page.locator("td.judged").count()
        page.get_by_role("link", name="Follow", exact=True).first.click()
        assert "Following" in look(page, "case") and page.locator(".payment").count()
        page.get_by_role("button", name="None fraud").click()
        expect(page.locator("td.judged .tag")).to_have_text(["not fraud"] * alerts)
        page.set_viewport_size(PHONE)
        assert "marked it closed" in look(page, "case-on-a-phone")
        page.set_viewport_size(LAPTOP)

        page.locator("tbody a[href^='/alert?']").first.click()
        assert "Score without it" in look(page, "alert")
        page.goto(f"/search?q={page.locator('h1 bdi').text_content()}")
        assert re.search(r"not fraud.*C-\d+", look(page, "search"), re.S)
        for section in ("Alerts", "Rules", "Money", "Stream", "Models"):
            page.get_by_role("link", name=section, exact=True).first.click()
            assert look(page, section).startswith(section)
            page.set_viewport_size(PHONE)
            look(page, f"{section}-on-a-phone")
            page.set_viewport_size(LAPTOP)
        page.get_by_role("link", name="The report of version 1").click()
        assert "Thresholds, in money" in page.inner_text("body")
        page.goto("/rules/draft")
        page.get_by_label("Name").fill("large")
        page.get_by_label("Condition").fill("amount > 9000")
        page.get_by_role("button", name="Save the draft").click()
        assert "add the rule large" in look(page, "draft")
