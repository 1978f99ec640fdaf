"""Whatever the docs name exists."""

import re
import tomllib

import pytest

from deftstream.pipeline.archive import ARCHIVED, LOGGED
from deftstream.pipeline.config import Config, render
from tests.docs.pages import PAGES, blocks
from tests.mentions import COMMANDS, ROOT, commands_in, unknown_in_command, unknown_settings
from tests.support import config_of

TEXTS = {".py", ".toml", ".txt", ".yaml", ".yml"}


@pytest.fixture(params=PAGES, ids=lambda page: page.name)
def page(request):
    return request.param


def test_commands_flags_settings_and_targets(page):
    text = page.read_text()
    assert [word for each in commands_in(text) for word in unknown_in_command(each)] == []
    assert unknown_settings(text) == []
    targets = re.findall(r"^(\w+):", (ROOT / "Makefile").read_text(), re.M)
    assert set(re.findall(r"(?:^|`)make (\w+)", text, re.M)) <= set(targets)
    for block in blocks(page, "toml"):
        assert "[[rules]]" in block or config_of(tomllib.loads(block))  # those are run


def test_the_checks_catch_mistakes():
    text = "`deftstream models demote`, `window.size` and DEFTSTREAM_HOUSE\ndeftstream worker --now"
    assert list(map(unknown_in_command, commands_in(text))) == [["demote"], ["--now"]]
    assert unknown_settings(text) == ["DEFTSTREAM_HOUSE", "window.size"]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_and_paths(page):
    text = page.read_text()
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", text):
        name, _, anchor = target.partition("#")
        file = page.parent / name if name else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
    for path in re.findall(r"[` ]((?:deploy|tests|pipeline|models|streams)/[\w/.-]*\w)", text):
        assert any((top / path).exists() for top in (ROOT, ROOT / "tests")), path


def test_pages_that_the_code_points_to():
    tops = ("streams", "models", "pipeline", "deploy")
    files = [path for top in tops for path in (ROOT / top).rglob("*.*") if path.suffix in TEXTS]
    named = {name for file in files for name in re.findall(r"docs/[\w/]+\.md", file.read_text())}
    assert named and [name for name in named if not (ROOT / name).exists()] == []


def test_every_command_flag_table_and_page_is_listed():
    manual = "".join(page.read_text() for page in PAGES)
    listed = (ROOT / "docs/reference/commands.md").read_text()
    for name, command in COMMANDS.commands.items():
        assert f"`{name}" in listed
        assert [
            flag for p in command.params for flag in p.opts if flag[0] == "-" and flag not in manual
        ] == []
    for synopsis in re.findall(r"`([a-z][^`]*--[^`]*)`", listed):
        assert unknown_in_command(synopsis.split()) == []
    tables = (ROOT / "docs/reference/records.md").read_text().partition("## The archive")[2]
    assert [name for name in (*ARCHIVED, *LOGGED) if f"`{name}`" not in tables] == []
    readme = PAGES[0].read_text()
    assert [page for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


def test_the_settings_are_those_of_the_code():
    assert (ROOT / "docs/deftstream.toml").read_text() == render(Config(), {}), "run `make schemas`"
