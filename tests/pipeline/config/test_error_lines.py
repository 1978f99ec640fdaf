"""A mistake in the config file is refused with its line."""

import pytest

from deftstream.pipeline.config.home import Home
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
