"""The sets behind `IN` and `=`: some texts, and the IP addresses of any networks among them."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from ...streams.records import address_of, may_be_network, networks_in
from ..config import Entries
from .names import TextForm, Texts
from .terms import ConditionError

# A larger Python set would hold the GIL for milliseconds as it grows, is collected or is freed.
_MOST_AS_OBJECTS = 20_000


class Members:
    """A set of texts in some form.

    A large one keeps sorted 64-bit hashes, as history does. With 10 million entries, a text that
    is none of them is taken for one once in 10¹² look-ups.

    Args:
        with_networks: Whether an entry such as 203.0.113.0/24 stands for its addresses too.

    Attributes:
        has_prefixed: Whether any entry begins with one of the form's prefixes.
    """

    def __init__(self, entries: Sequence[str], form: TextForm, *, with_networks: bool) -> None:
        self.has_prefixed = False
        self._sizes: set[tuple[int, int]] = set()  # each IP version and count of host bits
        parts = (self._keys(each, form, with_networks) for each in Entries(entries).parts())
        self._has: Callable[[Texts], list[bool]]
        if len(entries) <= _MOST_AS_OBJECTS:
            members = frozenset(chain.from_iterable(parts))
            self._has = lambda texts: [each in members for each in texts]
        else:
            keys = np.sort(np.concatenate([_hashes(each) for each in parts]))
            self._has = lambda texts: _among(keys, _hashes(texts))

    def find(self, texts: Texts) -> list[bool]:
        """Which of some texts are members. None is not."""
        found = self._has(texts)
        for n, text in enumerate(texts if self._sizes else ()):
            if text and not found[n] and (address := address_of(text)):
                sizes = (bits for version, bits in self._sizes if version == address.version)
                keys = [_network_key(address.version, bits, int(address)) for bits in sizes]
                found[n] = any(self._has(keys))
        return found

    def _keys(self, entries: list[str], form: TextForm, with_networks: bool) -> list[str]:
        keys = form.respelt(entries)
        bare = form.bare(keys)
        self.has_prefixed |= bare != keys
        of_networks = []
        has_addresses = with_networks and any(map("".join(bare).__contains__, ".:"))
        for entry in filter(may_be_network, bare) if has_addresses else ():
            with suppress(ValueError):  # readers refuse such an entry, but for one with a prefix
                for network in networks_in(entry):
                    size = network.version, network.max_prefixlen - network.prefixlen
                    self._sizes.add(size)
                    of_networks.append(_network_key(*size, int(network.network_address)))
        return keys + of_networks


class DatedEntry(NamedTuple):
    """An entry that holds for the rows whose time is from `start` until `end`, in ticks."""

    value: str
    start: int
    end: int


class DatedMembers:
    """Some `DatedEntry`s in some form. Only a text that is ever among them has its time read."""

    def __init__(self, entries: Sequence[DatedEntry], form: TextForm) -> None:
        by_span: dict[tuple[int, int], list[str]] = defaultdict(list)
        for each in entries:
            by_span[each.start, each.end].append(each.value)
        values = list(by_span.values())
        self.ever = Members([each.value for each in entries], form, with_networks=True)
        self._starts, self._ends = np.array(list(by_span), np.float64).T
        self._during = cache(lambda span: Members(values[span], form, with_networks=True))

    def find(self, texts: Texts, times: Any) -> list[bool]:
        """Which of some texts are members, each at its time."""
        found, times = self.ever.find(texts), np.atleast_1d(times)
        for n in np.flatnonzero(found).tolist():
            spans = np.flatnonzero((self._starts <= times[n]) & (times[n] < self._ends)).tolist()
            found[n] = any(self._during(span).find([texts[n]])[0] for span in spans)
        return found


class Lists:
    """The lists by name, each as `Members` in every form that a condition has asked for.

    Args:
        dated: Those lists' further entries, which hold only for a time.
    """

    def __init__(
        self,
        entries: Mapping[str, Sequence[str]],
        dated: Mapping[str, Sequence[DatedEntry]] | None = None,
        *,
        with_networks: bool,
    ) -> None:
        self._entries = {name.lower(): each for name, each in entries.items()}
        self._dated = {name.lower(): each for name, each in (dated or {}).items()}
        self._with_networks = with_networks
        self._members: dict[tuple[str, TextForm], Members] = {}
        self._dated_members: dict[tuple[str, TextForm], DatedMembers | None] = {}

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._entries

    def named(self, name: str, form: TextForm) -> Members:
        if name not in self:
            known = ", ".join(self._entries) or "none"
            raise ConditionError(f"there is no list {name!r}. The lists are: {known}")
        if (key := (name.lower(), form)) not in self._members:
            self._members[key] = self.of(self._entries[name.lower()], form)
        return self._members[key]

    def dated(self, name: str, form: TextForm) -> DatedMembers | None:
        if (key := (name.lower(), form)) not in self._dated_members:
            entries = self._dated.get(name.lower())
            self._dated_members[key] = DatedMembers(entries, form) if entries else None
        return self._dated_members[key]

    def of(self, entries: Sequence[str], form: TextForm) -> Members:
        return Members(entries, form, with_networks=self._with_networks)


def _network_key(version: int, host_bits: int, address: int) -> str:
    return f"\0{version}/{host_bits}/{address >> host_bits}"


def _hashes(texts: Texts) -> NDArray[np.uint64]:
    encoded = map(str.encode, [each or "" for each in texts])
    return np.fromiter(map(xxh3_64_intdigest, encoded), np.uint64, len(texts))


def _among(keys: NDArray[np.uint64], wanted: NDArray[np.uint64]) -> list[bool]:
    return (keys[keys[:-1].searchsorted(wanted)] == wanted).tolist()
