import base64
import json
import os
import threading
from collections import Counter
from contextlib import closing

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from deftstream.pipeline.archive import Alarm, Archive, MetadataStore
from deftstream.pipeline.config import Home, Webhook as Settings
from deftstream.pipeline.lifecycle.registry import Registry
from deftstream.pipeline.services.webhook import WebhookService
from deftstream.pipeline.services.webhook.delivery import Event, EventPoster
from tests.chaos.workers import wait_for
from tests.schema_registry import loopback_server
from tests.support import register, stream_into

SECRET = "whsec_" + base64.b64encode(b"a secret of some length").decode()


class Receiver:
    """Checks each signature, and answers with `status(event, attempt)`."""

    def __init__(self):
        self.attempts, self.taken, self.status = Counter(), [], lambda *_: 204
        self.secret = SECRET

    def __call__(self, request, body):
        try:
            event = Webhook(self.secret).verify(body, dict(request.headers))
        except WebhookVerificationError:
            return 400, b""
        assert event["id"] == request.headers["webhook-id"]
        self.attempts[event["id"]] += 1
        if (status := self.status(event, self.attempts[event["id"]])) < 300:
            self.taken.append(event)
        return status, b""

    def of(self, type):
        return [each["data"] for each in self.taken if each["type"] == type]


@pytest.fixture
def receiver(cli, stream, mlflow_uri, monkeypatch):
    monkeypatch.setattr("deftstream.pipeline.services.webhook.delivery.FIRST_PAUSE_S", 0.01)
    monkeypatch.setattr("deftstream.pipeline.services.webhook.service.RESEND_AFTER_S", 0.05)
    with loopback_server(receiver := Receiver()) as url:
        settings = {"WEBHOOK__URL": url, "WEBHOOK__SECRET": SECRET}
        settings |= {"STREAM__NAME": stream, "STORAGE__MLFLOW": mlflow_uri}
        cli.setenv({f"DEFTSTREAM_{key}": value for key, value in settings.items()})
        yield receiver


@pytest.fixture
def site(cli, receiver, recording, eager_model):
    cli.json("init", "simulated")
    home = Home(cli.home)
    archive = Archive(home.archive_uri(config := home.config()), config.axis)
    MetadataStore(archive.store).add_alarm(Alarm(0, 7, "1", "scores", "They have moved."))
    Registry(home, config).aliases()
    return home, config, stream_into(archive, recording, config, eager_model)


def test_each_event_comes_signed_and_once_through_failures(cli, receiver, site, model):
    home, config, alerts = site
    registry = Registry(home, config)
    for _ in range(2):
        registry.promote(register(registry, model))
    receiver.status = lambda _, attempt: [500, 429, 302, 200][attempt - 1]
    assert cli.json("webhook", "--until-idle") == {
        "alert": len(alerts),
        "alarm": 1,
        "promotion": 2,
        "resolution": 0,
        "refused": 0,
    }
    assert sorted(each["id"] for each in receiver.of("alert")) == sorted(
        each["id"] for each in alerts
    )
    assert receiver.of("alert")[0]["reasons"] and receiver.of("alarm")[0]["signal"] == "scores"

    registry.roll_back()
    assert sum(cli.json("webhook", "--until-idle").values()) == 1
    assert [tuple(each.values()) for each in receiver.of("promotion")] == [
        ("1", None),
        ("2", "1"),
        ("1", "2"),
    ]
    assert set(receiver.attempts.values()) == {4}


def test_a_stop_loses_nothing_and_a_stuck_alert_holds_up_no_alarm(cli, receiver, site):
    home, config, alerts = site
    receiver.status = lambda event, _: 503 if event["data"].get("id") == alerts[-1]["id"] else 200
    (thread := threading.Thread(target=(service := WebhookService(home, config)).run)).start()
    try:
        wait_for(lambda: len(receiver.taken) == len(alerts), "all but one", 60)
    finally:
        service.stop()
        thread.join()
    ids, receiver.status = set(receiver.attempts), lambda *_: 200
    cli.json("webhook", "--until-idle")
    assert {each["id"] for each in receiver.taken} == ids and len(ids) == len(alerts) + 1


def test_an_event_that_the_receiver_finds_fault_with_is_recorded_and_passed(cli, receiver, site):
    receiver.status = lambda event, _: 422 if event["data"].get("id") == site[2][0]["id"] else 200
    assert cli.json("webhook", "--until-idle")["refused"] == 1
    [file] = (cli.home / "archive/webhook/refused").iterdir()
    assert site[2][0]["id"] in json.loads(file.read_text())["about"]
    assert len(receiver.of("alert")) == len(site[2]) - 1

    assert cli.json("webhook", "--until-idle")["refused"] == 1
    receiver.status = lambda *_: 200
    assert cli.json("webhook", "--until-idle")["alert"] == 1
    assert receiver.of("alert")[-1]["id"] == site[2][0]["id"] and not file.exists()


def test_nothing_is_lost_while_the_receiver_has_the_wrong_secret(cli, receiver, site, model):
    home, config, alerts = site
    registry = Registry(home, config)
    for _ in range(2):
        registry.promote(register(registry, model))
    receiver.secret = b"another secret"
    (thread := threading.Thread(target=(service := WebhookService(home, config)).run)).start()
    try:
        wait_for(lambda: service.totals["refused"] == len(alerts) + 2, "the refusals", 60)
        receiver.secret = SECRET
        wait_for(lambda: len(receiver.taken) == len(alerts) + 3, "every event", 60)
    finally:
        service.stop()
        thread.join()
    assert {each["id"] for each in receiver.of("alert")} == {each["id"] for each in alerts}
    assert [each["version"] for each in receiver.of("promotion")] == ["1", "2"]
    assert sum(cli.json("webhook", "--until-idle").values()) == 0


def test_a_refusal_without_its_commit_is_searched_for(cli, receiver, site):
    cli.json("webhook", "--until-idle")
    id = next(each["id"] for each in reversed(receiver.taken) if each["type"] == "alert")
    (folder := cli.home / "archive/webhook/refused").mkdir()
    for each in (id, "alert-erased"):
        record = {"id": each, "about": [], "status": 400, "time": "2024-01-01T00:00:00Z", "v": 1}
        (folder / f"{each}.json").write_text(json.dumps(record))
    done = cli.run("webhook", "--until-idle")
    assert receiver.attempts[id] == 2 and not list(folder.iterdir())
    assert "alert-erased was refused, and has since been erased" in done.err


@pytest.mark.parametrize(
    ("secret", "as_the_receiver_has_it"),
    [
        ("0123456789abcdef0123456789abcdef", str),
        (SECRET.removeprefix("whsec_").rstrip("="), str),
        ("0123456789abcdef0123456789abcdef", str.encode),
        ("pas de base64, désolé", str.encode),
    ],
)
def test_a_secret_without_its_prefix_is_base64_or_its_own_bytes(
    receiver, secret, as_the_receiver_has_it
):
    receiver.secret = as_the_receiver_has_it(secret)
    settings = Settings(os.environ["DEFTSTREAM_WEBHOOK__URL"], secret=secret)
    with closing(EventPoster(settings, threading.Event())) as sender:
        assert sender.deliver(Event("alarm", "stream", (), {})) is None


def test_the_past_can_be_skipped_and_a_secret_is_needed(cli, receiver, site):
    assert (
        sum(cli.json("webhook", "--until-idle", "--skip-past").values())
        == len(receiver.attempts)
        == 0
    )
    cli.setenv({"DEFTSTREAM_WEBHOOK__SECRET": "short"})
    assert "16 characters" in cli.refusal("webhook")
