"""Writes a config file in which every setting appears, with its comment."""

import ast
import inspect
import json
from collections.abc import Iterator
from dataclasses import asdict, fields, is_dataclass
from datetime import datetime
from functools import cache
from itertools import pairwise
from typing import Any

from .aggregates import AggregateSection, example
from .config import FORMAT_VERSION, Config
from .loading import Settings

_HEADER = """\
# deftstream's settings for one stream. A key that is commented out shows its default.
# Any key can also be set in the environment, as DEFTSTREAM_<SECTION>__<KEY>.
"""


def render(config: Config, chosen: Settings) -> str:
    """The TOML of `config`, with all but the `chosen` keys commented out."""
    settings = _lines(config, chosen | {"version": FORMAT_VERSION}, "")
    return "\n".join([_HEADER, *settings, *_aggregates(config)]) + "\n"


def _aggregates(config: Config) -> Iterator[str]:
    """The tables of `[[aggregates]]` or, if there are none, an example in comments."""
    yield f"\n## {_comments(Config)['aggregates']}"
    comments = _comments(AggregateSection)
    for aggregate in config.aggregates or [example(config.axis)]:
        # One mark stands for a default, which the example is not.
        mark = "" if config.aggregates else "##   "
        yield f"{mark}[[aggregates]]"
        for name, value in asdict(aggregate).items():
            yield f"{mark}{f'{name} = {_toml(value)}':<20}  # {comments[name]}"


def _lines(section: Any, chosen: Settings, prefix: str) -> Iterator[str]:
    comments = _comments(type(section))
    for field in fields(section):
        name, value = field.name, getattr(section, field.name)
        if is_dataclass(value):
            yield f"\n[{prefix}{name}]"
            yield from _lines(value, chosen.get(name, {}), f"{prefix}{name}.")
        elif name != "aggregates":
            yield f"## {comments[name]}"
            yield f"{'' if name in chosen else '# '}{name} = {_toml(value)}"


@cache
def _comments(section: type) -> dict[str, str]:
    """The docstring under each field, which Python itself does not keep."""
    comments = {}
    for base in reversed(section.__mro__[:-1]):
        definition: Any = ast.parse(inspect.getsource(base)).body[0]
        for statements in pairwise(definition.body):
            match statements:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(ast.Constant(str(text))):
                    comments[name] = text.strip()
    return comments


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_toml(key)} = {_toml(each)}' for key, each in value.items())}}}"
    return (
        value.isoformat() if isinstance(value, datetime) else json.dumps(value, ensure_ascii=False)
    )


if __name__ == "__main__":
    print(render(Config(), {}), end="")
