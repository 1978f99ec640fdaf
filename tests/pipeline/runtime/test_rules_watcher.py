"""Files of rules and lists as people save them, and as they change."""

import pytest

from deftstream.pipeline.config.home import Home
from deftstream.pipeline.runtime.rules_watcher import RulesWatcher, read_policy
from deftstream.streams.errors import ConfigError
from tests.support import config_of

CONFIG = config_of()
RULES = """[lists]
stolen = "stolen.txt"

[[rules]]
name = "stolen"
when = "src IN stolen"
action = "block"
"""


@pytest.fixture
def home(tmp_path):
    (tmp_path / "rules.toml").write_text(RULES)
    (tmp_path / "stolen.txt").write_text("007\nZoë, Ltd\n".replace("Zoë, Ltd", '"Zoë, Ltd"'))
    return Home(tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        '\ufeff007\r\n"Zoë, Ltd"\r\n',
        '# From the bank\n\n  007 \t\n007\n"Zoë, Ltd"',
        '"007",,\r"Zoë, Ltd",,\r,,\r',
        '007\xa0\n"Zoë, Ltd";\n',
    ],
)
def test_a_list_reads_alike_however_it_was_saved(home, text):
    clean = read_policy(home, CONFIG)
    (home.folder / "stolen.txt").write_bytes(text.encode())
    (home.folder / "rules.toml").write_bytes(RULES.replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_policy(home, CONFIG).digest == clean.digest
    assert clean.definition.lists == {"stolen": ("007", "Zoë, Ltd")}


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("stolen.txt", b"007\n008,lost on Monday\n", "line 2, has more than one value"),
        ("stolen.txt", "007\n".encode("utf-16"), "not UTF-8"),
        ("stolen.txt", "007\n".encode("utf-16-le"), "not UTF-8"),
        ("stolen.txt", "Zoë\n".encode("cp1252"), "not UTF-8"),
        ("rules.toml", RULES.replace("stolen.txt", "lost.txt"), "line 2: the list stolen"),
        ("rules.toml", RULES.replace("stolen.txt", "."), "must be a file"),
        ("rules.toml", RULES.replace("block", "deny"), "line 7: rules.action cannot be 'deny'"),
        ("rules.toml", RULES.replace("when", "wen"), "line 6: there is no setting rules.wen"),
        ("rules.toml", RULES.replace('action = "block"', ""), "line 4: .*`action`"),
        ("rules.toml", RULES.replace("[[rules]]", "[rules]"), r"Begin each with \[\[rules"),
        ("rules.toml", RULES.replace("src", "payer"), "line 6: rule 'stolen': there is no name"),
        ("rules.toml", RULES.replace('name = "', 'name = "='), "line 5: a name has"),
        ("rules.toml", RULES + RULES.partition("\n\n")[2], "line 9: an earlier rule is named"),
        ("rules.toml", RULES.replace('"src', "src"), "not valid TOML.*line 6"),
    ],
    ids=lambda each: str(each)[-25:],
)
def test_a_mistake_is_named_with_its_line(home, file, content, message):
    (home.folder / file).write_bytes(content.encode() if isinstance(content, str) else content)
    with pytest.raises(ConfigError, match=message):
        read_policy(home, CONFIG)


def test_changes_are_taken_up_but_never_a_broken_or_half_written_file(home):
    taken, rules = [], home.folder / "rules.toml"
    watcher = RulesWatcher(home, CONFIG, taken.append)

    def settle():
        for _ in range(4):
            watcher.poll()
        return taken[-1].definition.lists.get("stolen")

    assert settle() == ("007", "Zoë, Ltd") and len(taken) == 1
    (home.folder / "stolen.txt").write_text("1\n")
    assert settle() == ("1",)

    rules.write_text("")
    watcher.poll()
    rules.write_text(RULES.replace("stolen.txt", "later.txt"))
    assert settle() == ("1",) and len(taken) == 2 and "later.txt" in watcher.error
    restarted = []
    assert RulesWatcher(home, CONFIG, restarted.append).error
    assert [each.digest for each in restarted] == [taken[-1].digest]

    (home.folder / "later.txt").write_text("2\n")
    assert settle() == ("2",) and not watcher.error
    rules.unlink()
    assert settle() is None and not taken[-1].rules


def test_a_first_file_that_is_broken_stops_the_start(home):
    (home.folder / "stolen.txt").unlink()
    with pytest.raises(ConfigError, match="cannot be read"):
        RulesWatcher(home, CONFIG, print)
