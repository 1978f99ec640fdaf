"""Files of rules and lists as people save them, and as they change."""

import shutil

import pytest

from deftstream.pipeline.config import Home
from deftstream.pipeline.policies import RulesWatcher, read_in_force, read_policy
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
    ("text", "encoding"),
    [
        ('007\r\n"Zoë, Ltd"\r\n', "utf-8-sig"),
        ('007\r\n"Zoë, Ltd"\r\n', "utf-16"),
        ('007\r\n"Zoë, Ltd"\r\n', "cp1252"),
        ('# From the bank\n\n  007 \t\n007\n"Zoë, Ltd"', "utf-8"),
        ('"007",,\r"Zoë, Ltd",,\r,,\r', "utf-8"),
        (';007\xa0\n;"Zoë, Ltd";\n"# end";\n', "utf-8"),
    ],
)
def test_a_list_reads_alike_however_it_was_saved(home, text, encoding):
    clean = read_policy(home, CONFIG)
    (home.folder / "stolen.txt").write_bytes(text.encode(encoding))
    (home.folder / "rules.toml").write_bytes(RULES.replace("\n", "\r\n").encode(encoding))
    assert read_policy(home, CONFIG).digest == clean.digest
    assert clean.definition.lists == {"stolen": ("007", "Zoë, Ltd")}


def test_a_remark_after_an_evident_id_is_no_part_of_it(home):
    lines = "4111 1111 1111 1111 # lost, on Monday\n10.0.0.0/8\t#office\nSTORE # 12\n"
    (home.folder / "stolen.txt").write_text(lines)
    entries = read_policy(home, CONFIG).definition.lists["stolen"]
    assert list(entries) == ["4111 1111 1111 1111", "10.0.0.0/8", "STORE # 12"]


@pytest.mark.parametrize("name", ["volée", "चोरी"])
def test_rules_read_alike_however_they_were_typed(home, name):
    rules = home.folder / "rules.toml"
    rules.write_text(clean := RULES.replace('name = "stolen"', f'name = "{name}"'))
    digest = read_policy(home, CONFIG).digest
    typed = clean.replace("block", " BLOCK").replace("é", "e\u0301").replace(" ", "\xa0")
    rules.write_text(typed.replace("[[", "\u200b[["))
    assert read_policy(home, CONFIG).digest == digest


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("stolen.txt", b"007\n008,lost on Monday\n", "line 2: it has more than one value"),
        ("stolen.txt", b"PK\3\4\x14\0\6\0\x08\0\0\0!\0", "no text|as text"),
        ("stolen.txt", "007\n5.55556E+15\n", "line 2: .* a spreadsheet has rounded"),
        ("stolen.txt", '"5,55556E+15"\n', "line 1: .* a spreadsheet has rounded"),
        ("stolen.txt", "203.0.113.0/33\n", "line 1: .* is no network"),
        ("stolen.txt", "203.0.113.*\n", "line 1: .* is no network"),
        ("stolen.txt", "10.0.0.9-10.0.0.1\n", "line 1: .* is no network"),
        ("rules.toml", RULES.replace('"stolen.txt"', '["5.55556E+15"]'), "line 2: .* rounded"),
        ("rules.toml", RULES.replace('"block"', "“block”"), "line 7.* must be straight"),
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


def rules_named(*names):
    rule = '[[rules]]\nname = "{0}"\nwhen = "dst = \'{0}\'"\naction = "block"\n'
    return "".join(map(rule.format, names))


class Process:
    """A worker or a server, as far as its rules go."""

    def __init__(self, home, **options):
        self.home, self.taken = home, []
        self.watcher = RulesWatcher(home, CONFIG, self.taken.append, **options)

    def after(self, file=None, text=None):
        """The names of the rules and the list's entries, once a file has this text or none."""
        if file and text is None:
            (self.home.folder / file).unlink()
        elif file:
            (self.home.folder / file).write_text(text)
        for _ in range(3):
            self.watcher.poll()
        policy = self.taken[-1].definition
        return [each.name for each in policy.rules], list(policy.lists.get("stolen", ()))


def test_a_file_is_read_only_once_it_has_stayed_the_same(home):
    process = Process(home)
    (home.folder / "rules.toml").write_text("")
    process.watcher.poll()
    assert not process.watcher.error
    assert process.after("rules.toml", RULES + rules_named("a"))[0] == ["stolen", "a"]
    assert len(process.taken) == 2


@pytest.mark.parametrize(
    "texts",
    [
        [None],
        [""],
        [RULES],
        [RULES + rules_named("a")],
        ["", "[[rules]\n"],
        [None, RULES.replace("src", "payer")],
        [RULES + rules_named("b")[:-9]],
    ],
    ids=["removed", "emptied", "cut", "cut later", "typo", "no name", "cut in a rule"],
)
def test_no_rule_vanishes_by_accident_even_across_a_restart(home, texts):
    (home.folder / "rules.toml").write_text(whole := RULES + rules_named("a", "b"))
    process = Process(home)
    good = process.after()
    assert good == (["stolen", "a", "b"], ["007", "Zoë, Ltd"])
    for text in texts:
        assert process.after("rules.toml", text) == good and process.watcher.error
    restarted = Process(home)
    assert restarted.after() == good
    assert restarted.watcher.error == process.watcher.error == read_in_force(home, CONFIG).error
    assert restarted.after("rules.toml", whole) == good and not restarted.watcher.error


@pytest.mark.parametrize(
    ("text", "in_force"),
    [
        (None, "a1 b2 c3"),
        ("", "a1 b2 c3"),
        ("a1\nb2\n", "a1 b2 c3"),
        ("a1\nb", "a1 b2 c3"),
        ("new\na1\n", "new a1 b2 c3"),
        ("c3\na1\n", "c3 a1 b2"),
    ],
)
def test_no_entry_vanishes_by_accident_and_new_ones_count_meanwhile(home, text, in_force):
    (home.folder / "stolen.txt").write_text("a1\nb2\nc3\n")
    process = Process(home)
    for each in (process.after("stolen.txt", text), Process(home).after()):
        assert each[1] == in_force.split()
    assert "stolen.txt" in process.watcher.error
    assert process.after("stolen.txt", "c3\na1\nb2\nnew")[1] and not process.watcher.error


@pytest.mark.parametrize(
    ("file", "text", "in_force"),
    [
        ("rules.toml", RULES + rules_named("b"), "stolen b 1 2 3"),
        ("rules.toml", RULES + rules_named("a", "b").replace('"b"', '"c"'), "stolen a c 1 2 3"),
        ("rules.toml", RULES + "# end\n\n", "stolen 1 2 3"),
        ("rules.toml", "# end", ""),
        ("stolen.txt", "1\n3\n4\n", "stolen a b 1 3 4"),
        ("stolen.txt", "1\n#END\n", "stolen a b 1"),
        ("stolen.txt", "# end\n", "stolen a b"),
    ],
)
def test_a_removal_from_a_file_that_is_evidently_whole_is_taken_up(home, file, text, in_force):
    (home.folder / "rules.toml").write_text(RULES + rules_named("a", "b"))
    (home.folder / "stolen.txt").write_text("1\n2\n3\n")
    process = Process(home)
    for rules, entries in (process.after(file, text), Process(home).after()):
        assert rules + entries == in_force.split()
    assert not process.watcher.error


def test_half_a_line_is_told_from_an_entry_that_begins_another(home):
    (home.folder / "stolen.txt").write_text("1\n12\n")
    process = Process(home)
    assert process.after("stolen.txt", "1\n")[1] == ["1", "12"]
    process.after("stolen.txt", "1\n12\n34")
    assert process.after("stolen.txt", "1\n12\n345\n")[1] == ["1", "12", "345"]
    assert not process.watcher.error


def test_a_cut_does_not_take_a_rule_out_of_shadow(home):
    (home.folder / "rules.toml").write_text(RULES + "shadow = true\n" + rules_named("a"))
    process = Process(home)
    process.after("rules.toml", RULES)
    assert [each.shadow for each in process.taken[-1].rules] == [True, False]


def test_a_first_file_that_is_broken_stops_the_start(home):
    (home.folder / "stolen.txt").unlink()
    with pytest.raises(ConfigError, match="cannot be read"):
        Process(home)
    with pytest.raises(ConfigError, match=r"rule\.toml cannot be read"):
        RulesWatcher(home, config_of(rules={"file": "rule.toml"}), print)


def test_a_server_whose_first_rules_are_broken_reviews_until_they_are_mended(tmp_path):
    server, worker = Process(Home(tmp_path), or_review=True), Process(Home(tmp_path))
    assert server.after("rules.toml", "[[rules]\n")[0] == ["broken-rules"]
    assert server.taken[-1].rules[0].action == "review" and worker.after()[0] == []
    assert server.after("rules.toml", rules_named("a"))[0] == ["a"] and not server.watcher.error


def test_rules_come_back_once_the_archive_can_say_which_they_were(home):
    Process(home)
    (home.folder / "rules.toml").unlink()
    policies = home.folder / "archive/policies"
    [stored] = set(policies.iterdir()) - {policies / "last.json"}
    shutil.move(stored, home.folder)
    server = Process(home, or_review=True)
    assert server.after()[0] == ["broken-rules"] and "has lost" in server.watcher.error
    shutil.move(home.folder / stored.name, stored)
    assert server.after()[0] == ["stolen"]


def test_a_permission_that_is_taken_back_is_not_held(home):
    vip = '[[rules]]\nname = "vip"\nwhen = "src IN vip AND src NOT IN stolen"\naction = "allow"\n'
    rules = RULES.replace("[lists]", '[lists]\nvip = "vip.txt"')
    (home.folder / "vip.txt").write_text("a\nb\n")
    process = Process(home)
    process.after("rules.toml", rules + vip)
    for text, in_force in (("a\n", ["a"]), ("", ["a"])):
        process.after("vip.txt", text)
        assert list(process.taken[-1].definition.lists["vip"]) == in_force
    assert process.after("stolen.txt", "007\n")[1] == ["007", "Zoë, Ltd"]
    assert process.after("rules.toml", rules)[0] == ["stolen"]


def test_a_rule_in_shadow_does_not_pass_for_its_twin(home):
    twin = '[[rules]]\nname = "live"\nwhen = "src IN stolen"\naction = "block"\n'
    process = Process(home)
    process.after("rules.toml", f"{RULES}shadow = true\n{twin}")
    assert process.after("rules.toml", f"{RULES}shadow = true\n")[0] == ["stolen", "live"]
