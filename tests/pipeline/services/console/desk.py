"""A console on a stream whose payments a test makes by hand, a day at a time."""

from deftstream.pipeline.config import Rule
from deftstream.pipeline.engine import ActiveModels
from tests.chaos.workers import wait_for
from tests.pipeline.services.console.browsing import run_apart
from tests.rig import DAY, ORIGIN
from tests.support import edge, policy_of

LARGE = Rule("large", "amount >= 100", "review", reason="A large payment")


class Desk:
    """With no model, the rule `LARGE` raises the alerts."""

    def __init__(self, rig, open_console, **sections):
        self.rig, self._days = rig, 0
        rig.active_models = ActiveModels(policy=policy_of(rig.config, LARGE))
        self.console = open_console(
            rig.recording,
            storage={"archive": str(rig.folder)},
            kafka={"bootstrap": rig.cluster.bootstrap},
            stream={"name": rig.stream},
            **sections,
        )

    def day(self, payments):
        """Send a window's payments, as {id: (payer, payee, amount)}, and wait until they show."""
        start, self._days = ORIGIN + self._days * DAY, self._days + 1
        edges = [
            edge(id, start + n, src=src, dst=dst, amount=amount)
            for n, (id, (src, dst, amount)) in enumerate(payments.items())
        ]
        self.rig.send(*edges, {"watermark": start + DAY, "hold": True})
        self.work()

    def work(self):
        run_apart(self.rig.work)
        index, shards = self.console.context.index, self.rig.archive.shards()
        lasts = {each.shard: last for each in shards if (last := each.last())}
        wait_for(lambda: index.last == lasts, "the console's index")
