"""A seeded world of card payments, in which only a shared device gives a fraud ring away.

Cards pay shops. A card's holder has one to three devices, one of which the household may share,
replaces a phone now and then, and sometimes pays at a public terminal. A payment comes from the
household's IP address, or from a hub that very many cards share: a mobile carrier's, or an
office's.

A *ring* is a dozen payments by different cards from one device, within two days. It is made by
drawing ordinary payments and changing nothing but their device. So its cards, shops, amounts,
times and addresses are exactly as likely as anybody's.

Every payment is labelled a week later, whatever its class.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..records import DAY, SECOND, columns
from .recording import Recording, edge_labels, numbered_edges

_Numbers = NDArray[np.int64]

_START = 1_704_067_200 * SECOND  # 2024-01-01
_LABEL_DELAY = 7 * DAY
_RING_SIZE, _RING_SPAN, _RING_SHARE = 12, 2 * DAY, 0.0075
_PHONE_LIFE = 500 * DAY
_TERMINALS, _CARRIERS, _OFFICES = 8, 3, 20
_FAVOURITE_SHOPS = 4


@dataclass(frozen=True, slots=True)
class CardRings:
    """The settings of a simulated stream: `days` daily windows of about `edges_per_day` edges."""

    seed: int = 0
    days: int = 90
    edges_per_day: int = 2_500

    def record(self) -> Recording:
        """Run the simulation."""
        rng = np.random.default_rng(self.seed)
        count = self.days * self.edges_per_day
        world = _CardWorld(rng, cards=max(3 * self.edges_per_day, 100))
        # Most payments are made by day, around three in the afternoon.
        time_of_day = (rng.normal(15 / 24, 4 / 24, count) % 1 * DAY).astype(np.int64)
        time = np.sort(rng.integers(self.days, size=count) * DAY + time_of_day)
        card = world.cards(count)
        device = world.devices(card, time)

        illicit = np.zeros(count, bool)
        for _ in range(round(count * _RING_SHARE / _RING_SIZE)):
            ring = self._ring(rng, card, time, illicit)
            device[ring], illicit[ring] = device.max() + 1, True

        devices = _shuffled_names(rng, "d-", device)
        addresses = _shuffled_names(rng, "ip-", world.addresses(card))
        edges = numbered_edges(
            src=_shuffled_names(rng, "card-", card),
            dst=_shuffled_names(rng, "shop-", world.shops(card)),
            time=_START + time,
            amount=world.amounts(card),
            links=columns.by_row([devices, addresses]),
        )
        return Recording(
            "card-rings",
            edges,
            edge_labels(edges, illicit, _LABEL_DELAY),
            preset={
                "window": {"length": "1d", "origin": "2024-01-01T00:00:00Z"},
                "edges": {"links": ["device", "ip"]},
                "train": {"split": f"{self.days // 2}/{max(self.days * 2 // 9, 9)}"},
            },
        )

    def _ring(
        self, rng: np.random.Generator, card: _Numbers, time: _Numbers, taken: NDArray[np.bool_]
    ) -> _Numbers:
        """The positions of a new ring's payments, of which none is `taken` by another ring."""
        start = rng.integers(max(self.days * DAY - _RING_SPAN, 1))
        within = np.arange(*np.searchsorted(time, [start, start + _RING_SPAN]))
        drawn = rng.permutation(within[~taken[within]])
        _, first_of_card = np.unique(card[drawn], return_index=True)
        return drawn[np.sort(first_of_card)[:_RING_SIZE]]


class _CardWorld:
    """The cards and their holders' habits. Each method draws one column of honest payments."""

    def __init__(self, rng: np.random.Generator, cards: int) -> None:
        self._rng, self._cards = rng, cards
        self._activity = rng.lognormal(0, 0.7, cards)
        self._usual_amount = rng.lognormal(np.log(35), 0.6, cards)
        self._household = np.repeat(np.arange(cards), rng.choice([1, 1, 2, 2, 3, 4, 5], cards))
        self._device_count = rng.integers(1, 4, cards)
        self._phone_age = rng.integers(_PHONE_LIFE, size=cards)
        self._carrier = rng.integers(_CARRIERS, size=cards)
        self._office = _CARRIERS + self._by_rank(_OFFICES, cards)
        self._shop_count = max(cards // 15, 10)
        self._favourites = self._by_rank(self._shop_count, (cards, _FAVOURITE_SHOPS))

    def cards(self, count: int) -> _Numbers:
        return self._rng.choice(self._cards, count, p=self._activity / self._activity.sum())

    def shops(self, card: _Numbers) -> _Numbers:
        rng, count = self._rng, len(card)
        favourite = self._favourites[card, rng.integers(_FAVOURITE_SHOPS, size=count)]
        return np.where(rng.random(count) < 0.6, favourite, self._by_rank(self._shop_count, count))

    def amounts(self, card: _Numbers) -> NDArray[np.float64]:
        return (self._usual_amount[card] * self._rng.lognormal(0, 0.7, len(card))).round(2)

    def devices(self, card: _Numbers, time: _Numbers) -> _Numbers:
        """A holder's first device is a phone, the second the household's, the third a laptop."""
        rng, count, cards = self._rng, len(card), self._cards
        replaced = (time + self._phone_age[card]) // _PHONE_LIFE
        shared, laptop, phone = self._household[card], cards + card, (2 + replaced) * cards + card
        which = np.where(rng.random(count) < 0.4, 0, rng.integers(self._device_count[card]))
        own = _TERMINALS + np.choose(which, [phone, shared, laptop])
        return np.where(rng.random(count) < 0.01, rng.integers(_TERMINALS, size=count), own)

    def addresses(self, card: _Numbers) -> _Numbers:
        place = self._rng.random(len(card))
        home = _CARRIERS + _OFFICES + self._household[card]
        return np.select(
            [place < 0.3, place < 0.45], [self._carrier[card], self._office[card]], home
        )

    def _by_rank(self, choices: int, size: int | tuple[int, int]) -> _Numbers:
        """Draws by Zipf's law: the nth choice is n times rarer than the first."""
        weights = 1 / np.arange(1, choices + 1)
        return self._rng.choice(choices, size, p=weights / weights.sum())


def _shuffled_names(rng: np.random.Generator, prefix: str, numbers: _Numbers) -> pa.Array:
    """A name for each number, which says nothing of how that number was drawn."""
    distinct, position = np.unique(numbers, return_inverse=True)
    shuffled = pa.array(rng.permutation(len(distinct))[position])
    return pc.utf8_replace_slice(shuffled.cast(pa.string()), 0, 0, prefix)
