"""Three brokers on loopback, of which any one may be lost."""

import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from deftstream.streams.kafka import Cluster
from deftstream.streams.local_kafka import LocalBroker, new_cluster_id
from tests.chaos.workers import wait_for

NODES = (1, 2, 3)
# Each has one partition, so its leader coordinates every group, or every transaction.
GROUPS, TRANSACTIONS = "__consumer_offsets", "__transaction_state"


def free_ports(count):
    with ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in servers]


class Quorum:
    def __init__(self, folder):
        ports, id = free_ports(6), new_cluster_id()
        voters = ",".join(f"{node}@127.0.0.1:{ports[2 + node]}" for node in NODES)
        self._brokers, self._threads = {}, ThreadPoolExecutor(3)
        for node in NODES:
            listener = f"PLAINTEXT://127.0.0.1:{ports[node - 1]}"
            lines = [
                *(f"node.id={node}", f"controller.quorum.voters={voters}"),
                f"listeners={listener},CONTROLLER://127.0.0.1:{ports[2 + node]}",
                f"advertised.listeners={listener}",
                "offsets.topic.replication.factor=3",
                *("transaction.state.log.replication.factor=3", "transaction.state.log.min.isr=2"),
                *("broker.session.timeout.ms=3000", "broker.heartbeat.interval.ms=500"),
            ]
            self._brokers[node] = LocalBroker(folder / f"kafka-{node}", "\n".join(lines), id)
        self.cluster = Cluster(",".join(f"127.0.0.1:{port}" for port in ports[:3]))
        self._admin = AdminClient({"bootstrap.servers": self.cluster.bootstrap, "log_level": 0})
        self._returning = None

    def start(self):
        list(self._threads.map(LocalBroker.start, self._brokers.values()))

    def stop(self):
        self._threads.shutdown()
        for broker in self._brokers.values():
            if process := broker._process():
                process.kill()

    def wait_until_whole(self):
        """Wait until every replica is in sync, and return the topics."""
        if self._returning:
            self._returning.result()
        found = {}

        def is_whole():
            with suppress(KafkaException):
                found.update(self._admin.list_topics(timeout=5).topics)
                partitions = [p for topic in found.values() for p in topic.partitions.values()]
                return all(len(each.isrs) == 3 for each in partitions) or time.sleep(0.2)

        wait_for(is_whole, "three replicas in sync")
        return found

    def lose_leader_of(self, topic, *, frozen):
        """Kill the leader of the topic's first partition, or freeze it until it is replaced."""
        broker = self._brokers[self.wait_until_whole()[topic].partitions[0].leader]
        (process := broker._process()).send_signal(signal.SIGSTOP if frozen else signal.SIGKILL)

        def bring_back():
            if frozen:
                time.sleep(6)
                process.resume()
            else:
                wait_for(lambda: not broker.bootstrap, "the broker's end")
                broker.start()

        self._returning = self._threads.submit(bring_back)
