import pytest

from deftstream.pipeline.services.operations.metrics import Health


class Clock:
    now_s = 0.0

    def __call__(self):
        return self.now_s


@pytest.mark.parametrize(
    ("phase", "busy", "after_s", "not_ready", "dead"),
    [
        ("starting", False, 0, "It is starting.", False),
        ("starting", False, 1_000, "It is starting.", True),
        ("recovering", True, 600, "It is recovering.", False),
        ("scoring", False, 1, None, False),
        ("collecting", False, 1, None, False),
        ("scoring", False, 20, "Kafka has not answered for 20 s.", False),
        ("scoring", True, 120, None, False),  # a large window
        ("scoring", True, 960, "It has made no progress for 16 minutes, while scoring.", True),
        ("standby", False, 10**6, None, False),
    ],
)
def test_probes_follow_the_phase_and_the_time_in_it(phase, busy, after_s, not_ready, dead):
    health = Health(clock := Clock())
    with health.step(phase):
        clock.now_s = after_s if busy else 0
        found = health.why_not_ready(), bool(health.why_dead())
    if not busy:
        clock.now_s = after_s
        found = health.why_not_ready(), bool(health.why_dead())
    assert found == (not_ready, dead)
