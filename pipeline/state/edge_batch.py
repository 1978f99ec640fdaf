"""A few edges as the arrays that state reads, made without Arrow and its cost for each call."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from ...models.core import kernel
from ...streams.ingest.serde import DecodedEdge
from ...streams.records import STATUS_CODES, FeatureNames
from .categories import buckets_of, value_keys_of
from .keys import Keys, number_words
from .links import link_keys_of, name_keys


class EdgeBatch(NamedTuple):
    """Edges in the order of their arrival.

    Attributes:
        ids: The key of each edge's id.
        numbers: [edges, numbers].
        categories: [edges, categories]. Their keys.
        buckets: [edges, categories]. Their hash buckets.
        values: [edges, categories], as `value_keys` gives them.
        links: [edges, links], as `link_keys` gives them.
        words: [edges, fields]. Each field as an aggregate reads it: a key, or the bits of a
            float64. The fields are in the order of `field_names`.
        known: [edges, fields]. Whether the edge has each.
        original: As `original_keys` gives them.
        status: The code of each edge's status.
    """

    ids: Keys
    src: Keys
    dst: Keys
    time: NDArray[np.int64]
    amount: NDArray[np.float64]
    numbers: NDArray[np.float32]
    categories: Keys
    buckets: NDArray[np.int8]
    values: Keys
    links: Keys
    words: Keys
    known: NDArray[np.bool_]
    original: Keys
    status: NDArray[np.int8]

    @classmethod
    def of(cls, edges: Sequence[DecodedEdge], names: FeatureNames) -> Self:
        # The id stands where the amount will, in the order of the fields.
        texts = [(e.src, e.dst, e.id, *e.links, *e.categories) for e in edges]
        hashes = np.array(
            [[xxh3_64_intdigest((text or "").encode()) for text in row] for row in texts], np.uint64
        )
        fields = [(e.src, e.dst, e.amount, *e.links, *e.categories, *e.numbers) for e in edges]
        known = np.array([[each is not None for each in row] for row in fields])
        floats = np.array([(e.amount, *e.numbers) for e in edges], np.float64)
        time = np.array([e.time for e in edges])
        original = np.zeros(len(edges), np.uint64)
        if any(e.original_amount is not None for e in edges):
            currencies = [xxh3_64_intdigest((e.original_currency or "").encode()) for e in edges]
            own = np.array([e.original_amount for e in edges], np.float64)
            original = original_keys(own, np.array(currencies, np.uint64))
        status = np.array([STATUS_CODES[e.status] for e in edges], np.int8)
        arranged = _arranged(hashes, floats, known, time, name_keys(names.links))
        return cls._make((*arranged, original, status))


def original_keys(amounts: NDArray[np.float64], currencies: Keys) -> Keys:
    """A key for each original amount with its currency, or 0 where there is none."""
    return np.where(np.isnan(amounts), np.uint64(0), number_words(amounts) ^ currencies)


@kernel
def _arranged(
    hashes: Keys, floats: NDArray[np.float64], known: NDArray[np.bool_], time: Any, links: Keys
) -> tuple[Any, ...]:
    """The first fields of an `EdgeBatch`, given the `name_keys` of its links."""
    first, stop = 3 + len(links), hashes.shape[1]  # of the categories
    amount, numbers = floats[:, 0].copy(), floats[:, 1:].astype(np.float32)
    words, missing = np.empty(known.shape, np.uint64), ~known
    for n in range(len(words)):
        for k in range(stop):
            words[n, k] = hashes[n, k]
        words[n, 2] = number_words(amount[n : n + 1])[0]
        for k, word in enumerate(number_words(numbers[n])):
            words[n, stop + k] = word
    categories = hashes[:, first:].copy()
    return (
        hashes[:, 2].copy(),
        hashes[:, 0].copy(),
        hashes[:, 1].copy(),
        time,
        amount,
        numbers,
        categories,
        buckets_of(categories, missing[:, first:stop].copy()),
        value_keys_of(categories, missing[:, first:stop].copy()),
        link_keys_of(hashes[:, 3:first].copy(), missing[:, 3:first].copy(), links),
        words,
        known,
    )
