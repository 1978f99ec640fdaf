"""The errors that a user can act on. Each message names the place, the cause and the remedy."""

import re


def without_secrets(text: str) -> str:
    """Mask the passwords and tokens in any URIs, which libraries quote in their errors."""
    text = re.sub(r"://(?:[^\s/@]+|[^\s/@:]+:\S+)@", "://***@", text)
    return re.sub(
        r"(?i)([?&][\w.-]*(?:password|pwd|token|secret|key|sig)[\w.-]*=)[^\s&]+", r"\1***", text
    )


class DeftstreamError(Exception):
    """The base class of deftstream's errors. The commands report these without a traceback."""


class ConfigError(DeftstreamError):
    """A setting or an argument is invalid, or contradicts what is already stored."""


class SourceError(DeftstreamError):
    """A source's files are not in the form that its reader expects."""


class UnavailableError(DeftstreamError):
    """Something that is needed can be neither found nor downloaded."""


class BrokerError(DeftstreamError):
    """Kafka cannot be started or reached, or it refused a request or a record."""


class Interrupted(BrokerError):
    """The broker was lost, or another worker took over. A commit may or may not have happened."""


class SchemaRegistryError(DeftstreamError):
    """The Schema Registry does not answer, or refuses us. That says nothing of any record."""


class StorageError(DeftstreamError):
    """The archive, a checkpoint or the model registry cannot be read or written."""


class StoreUnavailableError(StorageError):
    """An object store does not answer, or refuses us. That says nothing of any file."""


class RegistryError(StorageError):
    """MLflow cannot be reached, or refused a request."""


class ModelUnavailableError(RegistryError):
    """A model version cannot be fetched just now. Nothing shows that it is damaged."""
