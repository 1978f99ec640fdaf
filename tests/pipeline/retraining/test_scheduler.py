import pytest

from deftstream.pipeline.archive.metadata_store import Alarm, Trigger
from deftstream.pipeline.retraining.monitoring.monitor import Tick
from deftstream.pipeline.retraining.scheduler import SchedulerState
from tests.support import config_of


def jobs(windows, alarming=(), has_champion=True, shards=1, **sections):
    """The kinds of reason for each job, by the window after which it began."""
    config, agenda, begun = config_of(sections), SchedulerState(), {}
    for window in range(windows):
        for shard in range(shards):
            alarms = [Alarm(shard, window, "1", "pr_auc", "It fell.")] * (window in alarming)
            agenda.note(Tick(shard, window, 100, alarms), config)
        if due := agenda.due(config, has_champion=has_champion):
            begun[window] = [each.kind for each in agenda.begin("id", due).triggers]
    return begun


def test_nothing_is_due_by_default():
    assert jobs(100) == {}


@pytest.mark.parametrize("shards", [1, 3])
@pytest.mark.parametrize("schedule", [{"every_windows": 5}, {"every_labels": 450}])
def test_schedules(schedule, shards):
    assert jobs(16, shards=shards, retrain=schedule) == {n: ["schedule"] for n in (4, 9, 14)}


def test_alarm_is_followed_up_until_enough_windows_from_after_it_are_mature():
    sections = {"retrain": {"follow_up_for": 5}, "labels": {"mature_after": "6d"}}
    follow_ups = {n: ["follow_up"] for n in (14, 18, 22)}
    assert jobs(60, alarming=[10, 11, 12], **sections) == {10: ["alarm"]} | follow_ups


def test_lasting_alarm_is_raised_again_after_its_quiet():
    assert list(jobs(30, alarming=range(30), retrain={"follow_up_every": 0})) == [0, 11, 22]
    assert jobs(30, alarming=range(30), retrain={"on_alarm": False}) == {}


def test_stream_with_no_champion_keeps_trying():
    assert jobs(9, has_champion=False) == {3: ["first_model"], 7: ["first_model"]}


def test_requests_that_pile_up_make_one_job():
    agenda, config = SchedulerState(), config_of()
    for trigger in (Trigger("request"), Trigger("request"), Trigger("request", id="mine")):
        agenda.ask(trigger)
    assert len(agenda.begin("id", agenda.due(config, has_champion=True)).triggers) == 2
    assert agenda.due(config, has_champion=True) == []
