"""A mistake in the config file is refused with its line."""

import pytest

from deftstream.pipeline.config import Home
from deftstream.streams.errors import ConfigError


def refusal(tmp_path, text):
    """The error for a file, less its place, which must be the line that is marked `# here`."""
    home = Home(tmp_path)
    home.config_file.write_bytes(text.encode())
    [line] = [n for n, each in enumerate(text.split("\n"), 1) if "# here" in each]
    with pytest.raises(ConfigError) as caught:
        home.config()
    place, _, message = str(caught.value).partition(": ")
    assert place == f"{home.config_file}, line {line}"
    return message


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[edges]\n# links = []\nlinks = ["ip", "ip"] # here', "'ip' is listed twice"),
        ('[edges]\r\nlinks = [\r\n"ip",\r\n" ", # here\r\n"x"]\r\n', "' ' is empty"),
        ('[edges]\nlinks = ["fee"] # here\nfeatures = ["fee"]', "in edges.features too"),
        ('[edges]\ncategories = ["mcc"]\nlinks = ["mcc"] # here', "in edges.categories too"),
        ('\nedges.links = ["src"] # here', "'src' is a field of every edge"),
        ('[edges]\nlinks = "ip" # here', "Expected `array`"),
        ("[edges]\nlinks = [\n7 # here\n]", "Expected `str`"),
        ('[edges.message.links]\nip = "a.b" # here', "Add it to edges.links"),
        ('[edges.file]\nlinks = {ip = "IP"} # here', "Add it to edges.links"),
        ('[edges]\nlink = ["ip"] # here', "Did you mean links?"),
    ],
)
def test_bad_link(tmp_path, text, cause):
    assert cause in refusal(tmp_path, text)


BEFORE_IT = """[edges]
features = ["fee"]
categories = ["mcc"]
links = ["device"]

[[aggregates]]
name = "first"
by = "src"
how = "count"
over = "1h"

"""
SOUND = {"name": '"second"', "by": '"device"', "how": '"sum"', "of": '"amount"', "over": '"1d"'}


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("name", '"First"', "an earlier aggregate has that name"),
        ("name", '"amount"', "has a field of that name"),
        ("name", '"Device"', "has a field of that name"),
        ("name", '"score"', "has a field of that name"),
        ("name", '"a+b"', "letters, digits and underscores"),
        ("by", '"devise"', 'by cannot be \'devise\'. The choices are: "device", "src"'),
        ("by", '["src", "fee"]', "by cannot be 'fee'"),
        ("by", '["src", "src"]', "each once"),
        ("by", "[]", "by is missing"),
        ("by", "3", "Expected `str | array`"),
        ("how", '"avg"', "how cannot be 'avg'. The choices are"),
        ("of", '"mcc"', "'mcc' is not a number, so it has no sum"),
        ("of", '"amuont"', 'The choices are: "amount", "fee"'),
        ("over", '"1 week"', "over cannot be '1 week'. Give it a duration"),
        ("over", '"0s"', "above 0"),
        ("over", '"401d"', 'up to "400d"'),
        ("over", "7", "over cannot be 7"),
        ("ovr", '"1d"', "no setting aggregates.ovr. Did you mean over?"),
    ],
)
def test_bad_key_of_an_aggregate(tmp_path, key, value, cause):
    lines = [f"{k} = {v}" for k, v in (SOUND | {key: f"{value} # here"}).items()]
    assert cause in refusal(tmp_path, "\n".join([BEFORE_IT, "[[aggregates]]", *lines]))


@pytest.mark.parametrize("key", SOUND)
def test_missing_key_of_an_aggregate_gets_its_tables_line(tmp_path, key):
    lines = [f"{k} = {v}" for k, v in SOUND.items() if k != key]
    message = refusal(tmp_path, "\n".join([BEFORE_IT, "[[aggregates]] # here", *lines]))
    assert ("needs a name" if key == "name" else f"'second': {key} is missing") in message


COUNT = 'name = "n"\nby = "src"\nhow = "count"\n'


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f'[aggregates] # here\n{COUNT}over = "1h"', "Begin each with [[aggregates]]"),
        (f'[[aggregates]]\n{COUNT}of = "dst" # here\nover = "1h"', "a count has no of"),
        (f'{BEFORE_IT}[[aggregates]] # here\n{COUNT}over = "60m"', "the same as 'first'"),
        (f'stream.task = "node"\n[[aggregates]] # here\n{COUNT}over = "1h"', "describe edges"),
        (f'edges.message.time_unit = "step"\n[[aggregates]]\n{COUNT}over = "1h" # here', "steps"),
        ('aggregates = [\n{name = "n", by = "ip"}, # here\n]', "by cannot be 'ip'"),
    ],
)
def test_bad_aggregate(tmp_path, text, cause):
    assert cause in refusal(tmp_path, text)
