"""Puts back a stream that a release left behind, and drives it as a user would.

A release's folder, such as `v1/`, holds a stream for the task `edge`, and may for `node`:

    <task>/home/             its home, with MLflow's database as SQL text
    <task>/kafka.json        its topics, its group's offsets and its last checkpoint
    <task>/read.parquet      the messages that its input topics held when the release stopped
    <task>/unread.parquet    those that came afterwards
    <task>/payments.csv.gz   a file to score, with `labels.csv.gz`
    <task>/expected/         what the release itself made of all these

Nothing here imports more of deftstream than its command, so the same code runs on any version.
"""

import hashlib
import io
import json
import logging
import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
from contextlib import ExitStack, closing, contextmanager, redirect_stdout, suppress
from dataclasses import dataclass, replace
from http.cookiejar import CookieJar
from pathlib import Path
from urllib.parse import urljoin
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import pyarrow.parquet as pq
import pytest
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.structs import OffsetAndMetadata, TopicPartition
from prometheus_client.parser import text_string_to_metric_families

from deftstream.pipeline.cli import main
from tests.chaos.workers import wait_for

RELEASES = sorted(Path(__file__).parent.glob("v[0-9]*"))
STREAMS = [home.parent for release in RELEASES for home in sorted(release.glob("*/home"))]
VERSIONS = {"deft": "1", "trees": "2", "deft+trees": "3"}  # in each stream's registry
HOME_URI = "@HOME@"  # stands for the home's URI in MLflow's database


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def read_rows(path):
    return pq.read_table(path).to_pylist()


def file_source(folder):
    """A fixture's files, as the arguments of a command that takes a SOURCE."""
    return folder / "payments.csv.gz", "--labels", folder / "labels.csv.gz"


def browser():
    """An HTTP client that keeps cookies, and uses no proxy."""
    return build_opener(ProxyHandler({}), HTTPCookieProcessor(CookieJar()))


class Site:
    """A client of the console or of a server, given the `--json` output of its command."""

    def __init__(self, printed):
        self.printed, self._browser = printed, browser()

    def open(self, path, body=None):
        with self._browser.open(urljoin(self.printed["url"], path), body, timeout=300) as page:
            return page.read()

    def is_ready(self):
        with suppress(OSError):
            return bool(self.open("/readyz"))

    def decide(self, edge):
        return json.loads(self.open("/v1/decisions?shard=0", json.dumps(edge).encode()))


@dataclass(frozen=True)
class Stream:
    """A home, with the stream's name and broker for the commands that need them."""

    home: Path
    name: str = ""
    bootstrap: str = ""

    def run(self, *arguments, codes=(0,), **settings):
        """Runs a command in this process, and returns its `--json` output.

        `settings` override the config file, as in `train__epochs=1`.
        """
        argv = ["deftstream", *map(str, arguments), "--home", str(self.home), "--json"]
        out, code = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), 0
        with _as_a_process(argv, self._variables(settings)), redirect_stdout(out):
            try:
                main()
            except SystemExit as exit:
                code = exit.code or 0
        printed = out.buffer.getvalue()
        assert code in codes, f"{argv} exited with {code}: {printed[:2_000]}"
        return json.loads(printed)

    def work(self):
        """Runs a worker until it is idle. Returns its totals, and the metrics that it served."""
        with socket.create_server(("127.0.0.1", 0)) as probe:
            address = f"127.0.0.1:{probe.getsockname()[1]}"
        pages, done = [], threading.Event()

        def scrape():
            client = browser()
            while not done.wait(0.05):
                with suppress(OSError), client.open(f"http://{address}/metrics", timeout=5) as page:
                    pages.append(page.read().decode())

        (scraper := threading.Thread(target=scrape)).start()
        try:
            totals = self.run("worker", "--until-idle", metrics__listen=address)
        finally:
            done.set()
            scraper.join()
        return totals, list(text_string_to_metric_families(pages[-1]))

    @contextmanager
    def console(self):
        """Serves the console, and yields a browser that has opened the address that it printed."""
        with self._service("console") as site:
            site.open(site.printed["url"])
            yield site

    @contextmanager
    def server(self, *, kill=False):
        """Runs `serve`, and yields a client of it once it is ready."""
        with self._service("serve", kill=kill) as site:
            wait_for(site.is_ready, "the server", 300, every_s=0.2)
            yield site

    @contextmanager
    def without_its_broker(self):
        """Yields this stream with the address of a broker that refuses every client."""
        with socket.socket() as unused:
            unused.bind(("127.0.0.1", 0))
            yield replace(self, bootstrap=f"127.0.0.1:{unused.getsockname()[1]}")

    def send(self, messages):
        """Each message has a `topic`, less the stream's name, a `partition`, `key` and `value`."""
        with closing(KafkaProducer(bootstrap_servers=self.bootstrap, linger_ms=20)) as producer:
            sent = [
                producer.send(
                    f"{self.name}.{each['topic']}",
                    each["value"],
                    each["key"],
                    partition=each["partition"],
                )
                for each in messages
            ]
            for each in sent:
                each.get(timeout=60)

    def messages(self, *topics):
        """All that is committed on some topics, in the form that `send` takes."""
        options = {"isolation_level": "read_committed", "fetch_max_wait_ms": 20}
        with closing(KafkaConsumer(bootstrap_servers=self.bootstrap, **options)) as consumer:
            names = {f"{self.name}.{topic}": topic for topic in topics}
            partitions = [
                TopicPartition(name, n)
                for name in names
                for n in consumer.partitions_for_topic(name)
            ]
            consumer.assign(partitions)
            consumer.seek_to_beginning()
            ends, records = consumer.end_offsets(partitions), []
            while any(consumer.position(each) < end for each, end in ends.items()):
                for batch in consumer.poll(timeout_ms=50).values():
                    records += batch
        return [
            {"topic": names[r.topic], "partition": r.partition, "key": r.key, "value": r.value}
            for r in sorted(records, key=lambda r: (r.topic, r.partition, r.offset))
        ]

    def group_offsets(self):
        """The consumer group's committed offsets, as [topic, partition, offset]."""
        with closing(KafkaAdminClient(bootstrap_servers=self.bootstrap)) as admin:
            committed = admin.list_group_offsets(self.name)[self.name]
        return sorted([*place, each.offset] for place, each in committed.items())

    def table_digest(self, table, columns):
        """The number of a table's rows, and a hash of those columns of them."""
        quoted = ", ".join(f'"{name}"' for name in columns)
        if table == "cases":  # its amount is a sum, whose last digits follow the order of rows
            quoted = quoted.replace('"amount"', "round(amount, 4) AS amount")
        if table in ("cases", "case_alerts"):  # no release so far gave held payments a case
            table += " WHERE case_id NOT LIKE 'H-%'"
        rows = sorted(map(json.dumps, self.run("query", f"SELECT {quoted} FROM {table}")))
        return {"rows": len(rows), "sha256": hashlib.sha256("".join(rows).encode()).hexdigest()}

    def score_file(self, folder, scorer, *flags):
        """Makes a scorer's model the champion, and returns its scores of the fixture's file."""
        out = self.home / "scores.parquet"
        self.run("models", "promote", VERSIONS[scorer])
        self.run("score", *file_source(folder), "--out", out, *flags)
        return pq.read_table(out)

    @contextmanager
    def _service(self, name, *, kill=False):
        command = [sys.executable, "-m", "deftstream.pipeline.cli", name, "--port", "0"]
        command += ["--home", str(self.home), "--json"]
        variables = os.environ | self._variables({})
        with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE) as process:
            try:
                yield Site(json.loads(process.stdout.readline()))
            finally:
                process.kill() if kill else process.terminate()

    def _variables(self, settings):
        settings = {"kafka__bootstrap": self.bootstrap, **settings}
        return {f"DEFTSTREAM_{key.upper()}": str(value) for key, value in settings.items() if value}


def restore_home(folder, home):
    """Copies a fixture's home to `home`, and returns it as a stream with no broker."""
    shutil.copytree(folder / "home", home)
    dump = home / "mlflow" / "mlflow.sql"
    script = dump.read_text(encoding="utf-8").replace(HOME_URI, home.resolve().as_uri())
    with closing(sqlite3.connect(dump.with_suffix(".db"))) as database:
        database.executescript(script)
    dump.unlink()
    return Stream(home)


def restore_stream(folder, home, bootstrap):
    """Restores the home, the topics, the checkpoint and the offsets. The outputs start empty."""
    saved = read_json(folder / "kafka.json")
    stream = Stream(restore_home(folder, home).home, saved["stream"], bootstrap)
    with closing(KafkaAdminClient(bootstrap_servers=bootstrap)) as admin:
        admin.create_topics(saved["topics"])
        admin.wait_for_topics(list(saved["topics"]))
        described = admin.describe_topics(list(saved["topic_ids"]))

    def with_new_ids(commit):
        # A commit names its topics by ids that the broker chooses, so these alone must change.
        for each in described:
            commit = commit.replace(saved["topic_ids"][each["name"]], str(each["topic_id"]))
        return commit.encode()

    for manifest in home.glob("archive/shard-*/manifests/*.json"):
        manifest.write_bytes(with_new_ids(manifest.read_text(encoding="utf-8")))
    checkpoints = [
        each | {"key": each["key"].encode(), "value": each["value"] and with_new_ids(each["value"])}
        for each in saved["checkpoints"]
    ]
    stream.send([*read_rows(folder / "read.parquet"), *checkpoints])
    offsets = {TopicPartition(t, p): OffsetAndMetadata(n, "", -1) for t, p, n in saved["offsets"]}
    with closing(KafkaConsumer(bootstrap_servers=bootstrap, group_id=stream.name)) as consumer:
        consumer.commit(offsets)
    return stream


@contextmanager
def _as_a_process(argv, variables):
    """Undoes what a command changes in the process that it takes for its own."""
    logger = logging.getLogger("deftstream")
    with ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        for name, value in variables.items():
            patch.setenv(name, value)
        patch.setattr(sys, "argv", argv)
        for module in (sys, threading):
            patch.setattr(module, "excepthook", module.excepthook)
        patch.setattr(logger, "handlers", [])
        patch.setattr(logger, "propagate", True)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            stack.callback(signal.signal, number, signal.getsignal(number))
        yield
