import msgspec
import pytest

from deftstream.pipeline.archive import Alarm, Trigger, decode_versioned
from deftstream.pipeline.lifecycle.monitoring import WindowReport
from deftstream.pipeline.lifecycle.retraining import SchedulerState
from tests.release.stream import RELEASES
from tests.support import config_of


def jobs(windows, alarming=(), has_champion=True, shards=1, labelled=None, state=None, **sections):
    """The kinds of trigger of each job, by the window after which it began.

    `alarming` has the windows with an alarm, or maps them to signals. `labelled` has those in which
    labels come: all, by default.
    """
    config, state, begun = config_of(sections), state or SchedulerState(), {}
    signals = alarming if isinstance(alarming, dict) else dict.fromkeys(alarming, "pr_auc")
    for window in range(state.now or 0, windows):
        labels = 100 if labelled is None or window in labelled else 0
        for shard in range(shards):
            alarms = [Alarm(shard, window, "1", signals[window], "")] if window in signals else []
            state.observe(WindowReport(shard, window, labels, alarms), config)
        if due := state.due(config, has_champion=has_champion):
            begun[window] = [each.kind for each in state.begin("id", due).triggers]
    return begun


def test_nothing_is_due_by_default():
    assert jobs(100) == {}


@pytest.mark.parametrize("shards", [1, 3])
@pytest.mark.parametrize(
    "schedule", [{"every_windows": 5}, {"every_windows": "5d"}, {"every_labels": 450}]
)
def test_schedules(schedule, shards):
    assert jobs(16, shards=shards, retrain=schedule) == {n: ["schedule"] for n in (4, 9, 14)}


def test_alarm_is_followed_up_until_enough_windows_from_after_it_are_mature():
    follow_ups = {n: ["follow_up"] for n in range(14, 43, 4)}
    assert jobs(99, alarming=[10, 11, 12]) == {10: ["alarm"]} | follow_ups


@pytest.mark.parametrize(("length", "day"), [("1d", 1), ("1h", 24), ("5m", 288)])
def test_follow_ups_wait_for_labels_from_after_the_alarm_to_mature(length, day):
    sections = {"window": {"length": length}, "labels": {"mature_after": "45d"}}
    begun = jobs(100 * day, alarming=[10 * day], **sections)
    assert [(window + 1) // day for window in list(begun)[1:]] == list(range(59, 88, 4))


def test_follow_up_needs_labels_that_the_last_job_lacked():
    assert list(jobs(60, alarming=[10], labelled=[*range(12), 30])) == [10, 14, 30]
    # Those of window 11 are older than the job in window 12, but were not mature then.
    sections = {"labels": {"mature_after": "6d"}, "drift": {"quiet": 0}}
    assert list(jobs(60, alarming=[10, 12], labelled=range(12), **sections)) == [10, 12, 19]


def test_later_alarm_does_not_put_off_the_follow_ups_of_an_earlier_one():
    begun = jobs(120, alarming=[0, 40], labels={"mature_after": "45d"})
    assert list(begun) == [0, 40, *range(48, 117, 4)]


def test_alarms_start_at_most_one_job_a_day():
    alarming = {100: "alert_rate", 102: "scores", 110: "pr_auc"}
    begun = jobs(200, alarming, shards=3, window={"length": "1h"})
    assert list(begun) == [100, 124]


@pytest.mark.parametrize(("length", "day"), [("1d", 1), ("1h", 24)])
def test_lasting_alarm_is_raised_again_after_its_quiet(length, day):
    always, window = range(day, 30 * day), {"length": length}
    begun = jobs(30 * day, always, window=window, retrain={"follow_up_every": 0})
    assert list(begun) == [day, 11 * day + 1, 21 * day + 2]
    assert jobs(30 * day, always, window=window, retrain={"on_alarm": False}) == {}


def test_quiet_after_one_models_alarm_does_not_hide_the_alert_rate_of_the_next():
    state, config = SchedulerState(), config_of()
    alarms = [Alarm(0, n, model, "alert_rate", "") for n, model in enumerate("1122")]
    raised = [state.observe(WindowReport(0, each.window, 0, [each]), config) for each in alarms]
    assert raised == [[alarms[0]], [], [alarms[2]], []]


def test_stream_with_no_champion_keeps_trying():
    assert jobs(9, has_champion=False) == {3: ["first_model"], 7: ["first_model"]}


def test_requests_that_pile_up_make_one_job():
    state, config = SchedulerState(), config_of()
    for trigger in (Trigger("request"), Trigger("request"), Trigger("request", id="mine")):
        state.enqueue(trigger)
    assert len(state.begin("id", state.due(config, has_champion=True)).triggers) == 2
    assert state.due(config, has_champion=True) == []


def test_state_that_the_first_release_stored_goes_on_with_its_quiet_and_its_follow_ups():
    file = RELEASES[0] / "edge/home/archive/trainer/agenda.json"
    stored = msgspec.json.decode(file.read_bytes())
    stored |= {"alarmed": {"0 pr_auc": 25}, "follow_up_until": 36}
    state = decode_versioned(msgspec.json.encode(stored), SchedulerState, "The agenda")
    assert (state.offsets, state.next_windows, state.last_job_window) == ({0: 2}, {0: 27}, 27)
    assert (state.alarm_windows, state.follow_up_until) == ({"0 pr_auc": 25}, 36)
    assert jobs(60, alarming=[28], state=state) == {n: ["follow_up"] for n in (30, 34, 38)}
