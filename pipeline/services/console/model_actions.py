"""What an administrator can do to the models."""

from threading import Lock

from msgspec.structs import replace

from ....streams.errors import ConfigError
from ....streams.kafka import send_request
from ....streams.records import RetrainRequest
from ...archive import UserAction
from ...lifecycle.registry import ASKED_BY
from ...policies import Person, require_second_person
from .audit import Actor, AuditLog
from .backend import AppContext

# A version's tags beside `ASKED_BY`.
_ASKED_AS, IN_PLACE_OF = "promotion.asked_as", "promotion.replaces"


class ModelActions:
    """The actions on models. Each returns a message for the user, or raises our own errors."""

    def __init__(self, context: AppContext) -> None:
        self._context, self._config, self._audit = context, context.config, AuditLog(context)
        self._champion_lock = Lock()

    def retrain(self, actor: Actor, reason: str) -> str:
        """Ask the trainer for a job."""
        config, reason = self._config, reason[:1_000]

        def ask(action: UserAction) -> UserAction:
            cluster, topics = self._context.cluster(), config.topic_names
            cluster.create_topics(topics, config.kafka.partitions, config.spared_topics)
            send_request(cluster, topics.retrain, RetrainRequest(reason or None, action.id))
            return replace(action, detail="A retraining job has been asked for.")

        return self._audit.do(actor, "retrain", reason, ask)

    def promote(self, actor: Actor, version: str, champion: str) -> str:
        """Make `version` the champion, if that is still the `champion` that the page showed."""

        def promote(action: UserAction) -> UserAction:
            self._require_champion(champion)
            registry, signed_off = self._context.registry(), ""
            if self._config.gate.second_person:
                author = self._who_asked(version, champion)
                require_second_person(author, actor.person, self._config)
                signed_off = (
                    f"{actor.who} approved it on {action.time:%Y-%m-%d}, as {author.name} asked."
                )
            registry.promote(version, signed_off=signed_off)
            return replace(action, detail=f"Version {version} is the champion.")

        with self._champion_lock:
            return self._audit.do(actor, "promote", version, promote)

    def request_promotion(self, actor: Actor, version: str, champion: str) -> str:
        """Ask for a second person to promote `version`, in place of this `champion` alone."""

        def ask(action: UserAction) -> UserAction:
            self._require_champion(champion)
            if self._config.console.oidc.issuer and not actor.verified_as:
                raise ConfigError("Sign in through the provider, or nobody could approve this.")
            asked = {
                IN_PLACE_OF: champion or "none",
                _ASKED_AS: f"as:{actor.verified_as}",
                ASKED_BY: actor.who,
            }
            self._context.registry().tag(self._context.registry().version(version).version, asked)
            return replace(action, detail=f"Version {version} waits for a second person.")

        with self._champion_lock:
            return self._audit.do(actor, "request_promotion", version, ask)

    def roll_back(self, actor: Actor, champion: str, to: str | None) -> str:
        """Restore the previous champion, `to`, if the present one is still `champion`."""

        def roll_back(action: UserAction) -> UserAction:
            self._require_champion(champion)
            old, new = self._context.registry().roll_back(to)
            detail = f"Version {new} is the champion again, in place of {old}."
            return replace(action, detail=detail)

        with self._champion_lock:
            return self._audit.do(actor, "roll_back", champion, roll_back)

    def _who_asked(self, version: str, champion: str) -> Person:
        tags = self._context.registry().version(version).tags
        if ASKED_BY not in tags or tags.get(IN_PLACE_OF) != (champion or "none"):
            raise ConfigError(f"Nobody has asked for version {version} to replace this champion.")
        return Person(tags[ASKED_BY], tags[_ASKED_AS].removeprefix("as:"))

    def _require_champion(self, seen: str) -> None:
        """Refuse a second click or a stale page, which would undo more than was meant."""
        if (now := self._context.registry().aliases().get("champion", "")) != seen:
            raise ConfigError(f"Nothing was changed: the champion is now version {now or 'none'}.")
