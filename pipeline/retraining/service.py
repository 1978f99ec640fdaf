"""The trainer as a service: requests from Kafka, and patience with whatever is away."""

import logging
import time
from collections.abc import Callable
from contextlib import closing

from filelock import FileLock, Timeout

from ...models.core.devices import choose_device
from ...streams.errors import ConfigError, Interrupted, StorageError
from ...streams.kafka.cluster import Cluster
from ...streams.kafka.requests import RetrainRequestReader
from ..archive.metadata_store import JobRecord, MetadataStore, Trigger
from ..archive.store import Store
from ..config.config import Config
from ..config.home import Home
from ..registry.registry import Registry
from .heartbeat import beating
from .trainer import Trainer

log = logging.getLogger(__name__)

_PAUSE_S = 0.5
_PAUSE_AFTER_TROUBLE_S = 5


def serve(
    home: Home,
    config: Config,
    cluster: Cluster,
    on_job: Callable[[JobRecord], None],
    *,
    until_idle: bool = False,
) -> None:
    """Run until a KeyboardInterrupt, which leaves its job for the next trainer."""
    choose_device(config.runtime.device)  # or only its first job would find that there is none
    home.folder.mkdir(parents=True, exist_ok=True)
    try:
        alone = FileLock(home.folder / "trainer.lock").acquire(blocking=False)
    except Timeout:
        raise ConfigError(f"A trainer is running in {home.folder}, and one is enough.") from None
    if config.labels.unlabelled == "licit" and not config.labels.maturity_ticks(config.axis):
        log.warning("With no labels.mature_after, frauds yet to be reported will count as licit")
    trouble = ""
    with alone, beating(MetadataStore(Store(home.archive_uri(config))), lambda: trouble):
        cluster.create_topics(config.topic_names, config.kafka.partitions, config.spared_topics)
        trainer = Trainer(home, config, Registry(home, config))
        with closing(
            RetrainRequestReader(cluster, config.topic_names.retrain, trainer.agenda.offsets)
        ) as inbox:
            log.info("Watching the archive, and %s", config.topic_names.retrain)
            try:
                while True:
                    try:
                        jobs, trouble = _step(trainer, inbox), ""
                    except (StorageError, Interrupted) as error:
                        if until_idle:
                            raise
                        if not trouble:
                            log.warning("%s Trying again.", error)
                        jobs, trouble = [], str(error)
                    for job in jobs:
                        on_job(job)
                    if not jobs and until_idle:
                        return
                    time.sleep(0 if jobs else _PAUSE_AFTER_TROUBLE_S if trouble else _PAUSE_S)
            except KeyboardInterrupt:
                trainer.abandon()


def _step(trainer: Trainer, inbox: RetrainRequestReader) -> list[JobRecord]:
    requests, offsets = inbox.take()
    if offsets:
        trainer.ask(
            (Trigger("request", each.reason or "", each.id or "") for each in requests), offsets
        )
    return trainer.step()
