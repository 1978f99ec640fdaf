"""A few edges as the arrays that state reads, made without Arrow and its cost for each call."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from ...streams.records.columns import FeatureNames
from ...streams.serde.decoding import DecodedEdge
from .categories import buckets_of
from .keys import Keys, number_words
from .links import link_keys_of


class EdgeBatch(NamedTuple):
    """Edges in the order of their arrival.

    Attributes:
        ids: The key of each edge's id.
        numbers: [edges, numbers].
        categories: [edges, categories]. Their keys.
        buckets: [edges, categories]. Their hash buckets.
        links: [edges, links], as `link_keys` gives them.
        words: [edges, fields]. Each field as an aggregate reads it: a key, or the bits of a
            float64. The fields are in the order of `field_names`.
        known: [edges, fields]. Whether the edge has each.
    """

    ids: Keys
    src: Keys
    dst: Keys
    time: NDArray[np.int64]
    amount: NDArray[np.float64]
    numbers: NDArray[np.float32]
    categories: Keys
    buckets: NDArray[np.int8]
    links: Keys
    words: Keys
    known: NDArray[np.bool_]

    @classmethod
    def of(cls, edges: Sequence[DecodedEdge], names: FeatureNames) -> Self:
        # The id stands where the amount will, in the order of the fields.
        texts = [(e.src, e.dst, e.id, *e.links, *e.categories) for e in edges]
        hashes = np.array(
            [[xxh3_64_intdigest((text or "").encode()) for text in row] for row in texts], np.uint64
        )
        fields = [(e.src, e.dst, e.amount, *e.links, *e.categories, *e.numbers) for e in edges]
        missing = np.array([[each is None for each in row] for row in fields])
        amount = np.array([e.amount for e in edges], np.float64)
        numbers = np.array([e.numbers for e in edges], np.float32)
        words = np.concatenate([hashes, number_words(numbers)], axis=1)
        words[:, 2] = number_words(amount)
        links, categories = (
            slice(3, 3 + len(names.links)),
            slice(3 + len(names.links), len(texts[0])),
        )
        src, dst, ids = hashes[:, :3].T.copy()
        return cls(
            ids=ids,
            src=src,
            dst=dst,
            time=np.array([e.time for e in edges]),
            amount=amount,
            numbers=numbers,
            categories=hashes[:, categories],
            buckets=buckets_of(hashes[:, categories], missing[:, categories]),
            links=link_keys_of(hashes[:, links], missing[:, links], names.links),
            words=words,
            known=~missing,
        )
