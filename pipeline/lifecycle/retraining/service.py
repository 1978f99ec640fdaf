"""The trainer as a service: it reads requests from Kafka, and outlasts outages by retrying."""

import logging
import time
from collections.abc import Callable
from contextlib import closing

from filelock import FileLock, Timeout

from ....models.core import choose_device
from ....streams.errors import ConfigError, Interrupted, StorageError, without_secrets
from ....streams.kafka import Cluster, RetrainRequestReader
from ....streams.waiting import Outage
from ...archive import TRAINERS, JobRecord, Store, Trigger
from ...config import Config, Home
from ...labels import horizon_warning
from ..registry import Registry
from .trainer import Trainer

log = logging.getLogger(__name__)

_POLL_S = 0.5
_RETRY_S = 5


def serve(
    home: Home,
    config: Config,
    cluster: Cluster,
    on_job: Callable[[JobRecord], None],
    *,
    until_idle: bool = False,
) -> None:
    """Run the trainer until a KeyboardInterrupt, which leaves a running job for the next trainer.

    Args:
        home: The stream's home. Only one trainer can run in it.
        config: The stream's settings.
        cluster: The Kafka cluster that has the topic `retrain`.
        on_job: Called with each job's record.
        until_idle: Return once no job is due, and raise errors instead of retrying.
    """
    choose_device(config.runtime.device)  # or only its first job would find that there is none
    home.folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(home.folder / "trainer.lock").acquire(blocking=False)
    except Timeout:
        raise ConfigError(f"A trainer is running in {home.folder}, and one is enough.") from None
    if warning := horizon_warning(config):
        log.warning("%s", warning)
    errors = () if until_idle else (StorageError, Interrupted)
    outage = Outage(log, errors, "The trainer waits, and tries again.")
    beating = TRAINERS.beating(
        Store(home.archive_uri(config)),
        lambda: {"trainer": without_secrets(str(outage.error or ""))},
    )
    with lock, beating:
        cluster.create_topics(config.topic_names, config.kafka.partitions, config.spared_topics)
        trainer = Trainer(home, config, Registry(home, config))
        with closing(
            RetrainRequestReader(cluster, config.topic_names.retrain, trainer.state.offsets)
        ) as reader:
            log.info("Watching the archive, and %s", config.topic_names.retrain)
            try:
                while True:
                    jobs = []
                    with outage:
                        jobs = _step(trainer, reader)
                    for job in jobs:
                        on_job(job)
                    if not jobs and until_idle:
                        return
                    if not jobs:
                        time.sleep(_RETRY_S if outage.error else _POLL_S)
            except KeyboardInterrupt:
                trainer.shut_down()


def _step(trainer: Trainer, reader: RetrainRequestReader) -> list[JobRecord]:
    """Pass new requests to the trainer, and let it do what is due."""
    requests, offsets = reader.take()
    if offsets:
        trainer.enqueue(
            (Trigger("request", each.reason or "", each.id or "") for each in requests), offsets
        )
    return trainer.step()
