"""What every state component must do. A new one is tested by being added to `STATE_COMPONENTS`."""

from dataclasses import fields, is_dataclass, replace

import numpy as np
import pytest

from deftstream.pipeline.engine import History
from deftstream.pipeline.state import Transaction, new_component
from deftstream.pipeline.state.catalog import STATE_COMPONENTS
from deftstream.streams.records import DAY, columns
from tests.pipeline.state.saving import saved
from tests.support import STEPS, config_for, config_of, recording_of

HOWS = ["count", "sum-amount", "mean-amount", "max-amount", "distinct-dst"]
AGGREGATES = [f"aggregate-{how}-by-src-over-{3 * DAY}" for how in HOWS]

pytestmark = pytest.mark.parametrize("name", [*STATE_COMPONENTS, *AGGREGATES])


@pytest.fixture
def config(recording):
    return config_for(recording, edges={"features": ["fee"], "categories": ["channel"]})


@pytest.fixture
def windows(recording, config):
    fields = recording.edges.select(["id", "src", "dst", "time", "amount"]).to_pydict()
    fields["numbers"] = [[amount % 3] for amount in fields["amount"]]
    fields["categories"] = [[f"channel-{amount // 1 % 6}"] for amount in fields["amount"]]
    recording = replace(recording, edges=columns.build("edges", **fields))
    return list(recording.windows(config.spec))[:8]


def history_after(windows, config, name):
    history = History(config.history_config, "edge", [name])
    for window in windows:
        history.advance(window)
    return history


def contents(value, path=()):
    """A view's arrays, with each field of a record apart, since records have padding."""
    if is_dataclass(value):
        parts = {each.name: getattr(value, each.name) for each in fields(value) if each.compare}
    elif hasattr(value, "_asdict"):
        parts = value._asdict()
    elif names := np.asarray(value).dtype.names:
        parts = {name: value[name] for name in names}
    else:
        return {path: np.asarray(value)}
    return {k: v for name, each in parts.items() for k, v in contents(each, (*path, name)).items()}


def next_view(history, window, name):
    return contents(history.advance(window).context.views[name])


def exported(history):
    return [part.tobytes() for each in history.stores.values() for part in each.rows()]


def test_it_remembers_earlier_windows(windows, config, name):
    known = next_view(history_after(windows[:-1], config, name), windows[-1], name)
    with pytest.raises(AssertionError):
        np.testing.assert_equal(
            known, next_view(history_after([], config, name), windows[-1], name)
        )


def test_a_peek_sees_what_a_close_does_and_changes_nothing(windows, config, name):
    history = history_after(windows[:-1], config, name)
    before, window = exported(history), without_labels(windows[-1])
    history.peek(windows[-1])
    view = contents(history.peek(window).views[name])
    assert exported(history) == before
    np.testing.assert_equal(view, next_view(history, window, name))


def test_what_was_flushed_is_restored_however_the_original_went_on(windows, config, name):
    history = history_after(windows[:-3], config, name)
    restore = saved(history)
    expected = [next_view(history, window, name) for window in windows[-3:]]
    restored = restore(history_after([], config, name))
    np.testing.assert_equal([next_view(restored, each, name) for each in windows[-3:]], expected)


def test_windows_that_were_not_read_leave_the_same_state(windows, config, name):
    unread = history_after([], config, name)
    for window in windows[:-1]:
        unread.advance(window, read=False)
    expected = next_view(history_after(windows[:-1], config, name), windows[-1], name)
    np.testing.assert_equal(next_view(unread, windows[-1], name), expected)


def test_it_gives_the_same_with_no_memory_to_spare(windows, config, name):
    roomy, tight = (
        History(replace(config.history_config, memory=n), "edge", [name]) for n in (1e9, 1)
    )
    for window in windows:
        np.testing.assert_equal(next_view(tight, window, name), next_view(roomy, window, name))
    assert 0 < 2 * tight.edges.store.nbytes < roomy.edges.store.nbytes


def test_the_view_of_a_subgraph_is_what_reading_that_subgraph_gives(windows, config, name):
    history = history_after(windows[:-1], config, name)
    whole = history.peek(without_labels(windows[-1]))
    first = 0 if name in [*AGGREGATES, "profiles"] else 40  # these count the earlier edges too
    part = whole.select(*whole.graph.subgraph(np.arange(first, 90), np.empty(0, np.int64)))
    view = history.components[name].read(part.window, part.graph)
    np.testing.assert_equal(contents(part.views[name]), contents(view))


def without_labels(window):
    return replace(window, labels=window.labels[:0])


STEPPED = config_of(STEPS, history={"half_lives": [1], "label_horizon": 5, "evict_after": 5})
FIRST, SECOND, LOOK = ("1", "a", "b", 0, 8.0), ("2", "a", "b", 1, 4.0), ("3", "a", "b", 4, 1.0)


def last_context(name, edges, labels=()):
    *earlier, last = recording_of(edges, labels).windows(STEPPED.spec)
    return history_after(earlier, STEPPED, name).advance(last).context


def test_a_label_that_is_corrected_then_withdrawn_leaves_no_trace(name):
    labels = [("edge", "1", 1, 1), ("edge", "1", 0, 2), ("edge", "1", None, 3)]
    views = [last_context(name, [FIRST, LOOK], each).views[name] for each in (labels, [])]
    np.testing.assert_equal(*map(contents, views))


def test_a_component_that_was_added_later_gets_no_labels_of_earlier_edges(name):
    def view(labels):
        first, *later, last = recording_of([FIRST, SECOND, LOOK], labels).windows(STEPPED.spec)
        history = history_after([first], STEPPED, name)
        history.components[name] = new_component(name, STEPPED.history_config)
        history.components[name].complete_from = 1
        for window in later:
            history.advance(window)
        return next_view(history, last, name)

    np.testing.assert_equal(view([("edge", "1", 1, 2)]), view([]))


def test_a_view_without_a_transaction_is_as_if_it_had_never_been(name):
    if name in AGGREGATES[2:]:
        pytest.skip("of the aggregates, only counts and sums can be taken back")
    middle = ("4", "a", "b", 2, 2.0)
    context = last_context(name, [FIRST, SECOND, middle, LOOK], [("edge", "2", 1, 2)])
    taken_away = context.without([Transaction(*SECOND, window=1, label=1)])
    never = last_context(name, [FIRST, middle, LOOK])
    found, expected = (contents(each.views[name]) for each in (taken_away, never))
    for path, values in expected.items():
        np.testing.assert_allclose(found[path], values, rtol=1e-5, err_msg=str(path))


def test_what_has_been_idle_for_long_is_forgotten(name):
    much_later = ("3", "a", "b", 3 * DAY if name in AGGREGATES else 50, 1.0)
    views = [last_context(name, edges).views[name] for edges in ([FIRST, much_later], [much_later])]
    np.testing.assert_equal(*map(contents, views))
