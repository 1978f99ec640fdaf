import logging

import pytest

from deftstream.streams.waiting import Interval, Outage, in_background, wait_until


def test_waiting_ends_with_the_first_true_result_or_when_the_time_is_up():
    assert wait_until(iter([None, 0, "here", "later"]).__next__, 0.001) == "here"
    assert wait_until(list, 0.001, within_s=0.01) == []
    with pytest.raises(ZeroDivisionError):
        wait_until(lambda: 1 / 0, 0.001)


def test_a_background_thread_finishes_before_its_block_ends():
    done = []
    with in_background("test", lambda stop: done.append(stop.wait(30))):
        assert not done
    assert done == [True]


def test_an_interval_is_due_once():
    interval = Interval(3_600, at_once=True)
    assert [interval.is_due(), interval.is_due(), Interval(3_600).is_due()] == [True, False, False]


def test_an_outage_is_logged_at_each_end_and_hides_no_other_error(caplog):
    caplog.set_level(logging.INFO)
    outage = Outage(logging.getLogger("test"), OSError, "Work waits.")
    for cause in ("Away.", "Still away."):
        with outage:
            raise OSError(cause)
    assert str(outage.error) == "Still away."
    with pytest.raises(KeyError), outage:
        raise KeyError
    with outage:
        pass
    assert outage.error is None
    assert caplog.messages == ["Work waits. Away.", "This has ended: Work waits."]
