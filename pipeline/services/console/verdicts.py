"""Verdicts on alerts and on accounts, which are published as labels."""

from collections.abc import Sequence
from threading import RLock

import msgspec
from msgspec.structs import replace

from ....streams.errors import ConfigError
from ....streams.ingest.serde import VERDICT_PARTITIONS
from ....streams.records import Label
from ....streams.windowing import NEVER
from ...archive import ACCOUNT_VERDICTS, VERDICTS, AccountVerdict, Published, UserAction, Verdict
from ...features import moment
from .accounts import latest_account_labels
from .audit import Actor, AuditLog
from .backend import AppContext
from .labels import latest_labels
from .queries import Row, id_table

SAID = {1: "said fraud", 0: "said not fraud", None: "withdrew the labels before it"}


class StalePage(ConfigError):
    """What a form's page showed has changed since, so the user must look again."""

    def __init__(self, change: str) -> None:
        super().__init__(f"Nothing was changed: {change} This page now shows it.")


class Verdicts:
    """Publishes verdicts.

    Attributes:
        lock: Held from the check that a page is not stale until its action shows in the index.
    """

    def __init__(self, context: AppContext) -> None:
        self.lock = RLock()
        self._context, self._config, self._audit = context, context.config, AuditLog(context)

    def give(self, actor: Actor, alert: Row, verdict: Verdict, seen: str | None) -> str:
        """Judge one alert, if its latest label still has the version `seen` on the user's page."""

        def publish(action: UserAction) -> UserAction:
            [label] = self.publish([(alert, action.action)])
            detail = f"The verdict has been published to {self._config.own_labels_topic}."
            return replace(action, detail=detail, label=label)

        with self.lock:
            with self._context.index.transaction() as cursor:
                latest = latest_labels(cursor, [alert["id"]]).get(alert["id"])
            if seen is not None and latest and latest["version"] != seen:
                raise StalePage(f"{self.describe(latest)} since you opened the page.")
            messages = [
                self._audit.do(actor, each, alert["id"], publish)
                for each in verdicts_for(alert, verdict)
            ]
        return messages[-1]

    def give_on_account(self, actor: Actor, id: str, verdict: AccountVerdict, seen: str) -> str:
        """Confirm or clear an account, if its label still has the date `seen` on the page."""
        config, index = self._config, self._context.index

        def publish(action: UserAction) -> UserAction:
            first_open = max(each.progress.first_open for each in index.last.values())
            date = self._date(first_open, latest["known_at"] if latest else NEVER)
            label = Label("node", id, ACCOUNT_VERDICTS[verdict], config.axis.format_one(date))
            [published] = self._send([label], [date])
            detail = f"The label has been published to {config.own_labels_topic}."
            return replace(action, detail=detail, label=published)

        with self.lock:
            with index.transaction() as cursor:
                latest = latest_account_labels(cursor, [id]).get(id)
            if latest and str(latest["known_at"]) != seen:
                raise StalePage("the account has had another label since you opened the page.")
            return self._audit.do(actor, verdict, id, publish)

    def describe(self, label: Row) -> str:
        """Who gave one of the `latest_labels`, and what it says."""
        if label["who"] is None:
            return f"a label from elsewhere {SAID[label['label']]}"
        return f"{label['who']} {SAID[label['label']]} at {moment(label['time'])},"

    def publish(self, verdicts: Sequence[tuple[Row, str]]) -> list[Published]:
        """Send a label for each alert and verdict, in order."""
        config, alerts = self._config, [alert for alert, _ in verdicts]
        self._require_own_ids(alerts)
        dates = self._dates(alerts)
        labels = [
            Label(config.task, alert["id"], VERDICTS[verdict], config.axis.format_one(date))
            for (alert, verdict), date in zip(verdicts, dates, strict=True)
        ]
        return self._send(labels, dates)

    def _send(self, labels: list[Label], dates: list[int]) -> list[Published]:
        config, topic = self._config, self._config.own_labels_topic
        if topic in config.users_topics and not config.console.write_named_labels:
            raise ConfigError(
                f"{topic} is a topic of your own, which deftstream only reads. To send "
                "verdicts there, set console.write_named_labels."
            )
        (cluster := self._context.cluster()).partitions(topic)
        records = [(each.id.encode(), msgspec.json.encode(each)) for each in labels]
        first_partition = VERDICT_PARTITIONS * (topic == config.topic_names.verdicts)
        sent = zip(dates, cluster.send_all(topic, records), strict=True)
        return [Published(date, first_partition + part, offset) for date, (part, offset) in sent]

    def _require_own_ids(self, alerts: list[Row]) -> None:
        topic = self._config.own_labels_topic
        for shard, labels in self._context.index.labels.items():
            if reused := labels.reused([each for each in alerts if each["shard"] == shard]):
                raise ConfigError(
                    f"A later transaction has the id {reused[0]!r} too, and would take this "
                    f"verdict. Send a label to {topic} yourself, with this transaction's time as "
                    "known_at."
                )

    def _dates(self, alerts: list[Row]) -> list[int]:
        index = self._context.index
        with index.transaction() as cursor:
            known = cursor.rows(
                """SELECT id, max(known_at) AS latest FROM labels SEMI JOIN wanted USING (id)
                GROUP BY id""",
                wanted=id_table(each["id"] for each in alerts),
            )
        latest = {each["id"]: each["latest"] for each in known}
        dates = []
        for alert in alerts:
            last = index.last.get(alert["shard"])  # a payment may be held before the first commit
            first_open = (
                last.progress.first_open if last else self._config.spec.index(alert["time"])
            )
            dates.append(self._date(first_open, latest.get(alert["id"], NEVER)))
            latest[alert["id"]] = dates[-1]
        return dates

    def _date(self, first_open: int, corrected: int) -> int:
        """The date of a verdict, which is never before that of the label which it corrects."""
        after = corrected + (not self._config.axis.stepped)
        return max(self._context.stream_time(first_open), after)


def verdicts_for(alert: Row, wanted: Verdict) -> list[Verdict]:
    """The verdicts that it takes for `wanted` to hold for an alert."""
    # An account's clearance would still vouch for this alert beside a later conviction.
    overturns = alert["kind"] == "node" and alert["label"] == 0 and wanted == "fraud"
    return ["withdraw", wanted] if overturns else [wanted]
