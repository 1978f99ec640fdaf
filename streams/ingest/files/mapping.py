"""The mapping from a user's files to edges and labels.

A field's docstring is its comment in the config file.
"""

from dataclasses import asdict, dataclass, field

from ...records import DateOrder, FeatureNames, Kind, TimeAxis, TimeUnit, zone_named
from ..serde import Conventions, FieldMapping, FieldPath, Group, account_feature_names
from ..values import DecimalMark


@dataclass(frozen=True, slots=True, kw_only=True)
class EdgeFile(FieldMapping):
    """The mapping of a file of edges, whose paths are the names of its columns."""

    id: str = ""
    """The column of a transaction's id. Empty: a hash of the data, then the row's number."""
    src: str = ""
    """The column of the account that pays: "customer.id" is nested, "Bank+Account" joins two."""
    dst: str = ""
    """The column of the account that is paid."""
    time: str = ""
    """The column of the time, or several, as in "Year+Month+Day"."""
    date_order: DateOrder = "auto"
    """How to read 03/04/24: "dmy", "mdy" or "ymd". With "auto", the column has to show it."""
    amount: str = ""
    """The column of the amount, if there is one."""
    status: str = ""
    """The column of the status, if there is one."""
    decimal: DecimalMark = "auto"
    """The decimal mark, "." or ",". With "auto", each column has to show it."""
    features: dict[str, str] = field(default_factory=dict)
    """The column of each of edges.features and edges.categories that has another name here."""
    links: dict[str, str] = field(default_factory=dict)
    """The column of each of edges.links that has another name here."""
    time_unit: TimeUnit = "auto"
    """Of times that are numbers: "s", "ms", "us", "ns", "excel" days, "step"; "auto": by size."""
    timezone: str = ""
    """The zone of times that name none. Empty: edges.message.timezone, or else UTC."""
    encoding: str = ""
    """Of a text file, such as "cp1251". Empty: UTF-8, UTF-16 or Windows-1252."""
    skip_bad_rows_to: str = ""
    """A folder to which rows that cannot be used are saved. Empty: such a row stops the command."""

    def __post_init__(self) -> None:
        FieldMapping.__post_init__(self)
        zone_named(self.timezone)
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f"encoding {self.encoding!r} is no known text encoding") from None

    @property
    def native(self) -> bool:
        """A file has only the columns that are named here, whatever they are called."""
        return False

    @property
    def status_path(self) -> str:
        return self.status

    def _check_paths(self) -> None:
        """Accept every path, since a file's column may have any name."""

    def path_to(self, group: Group, name: str) -> FieldPath:
        return FieldPath.of(getattr(self, group).get(name, name))


@dataclass(frozen=True, slots=True)
class LabelFile:
    """Where a file's labels are, and how to read them."""

    path: str = ""
    """A file of labels. Empty: they are a column of the edges' own file."""
    kind: Kind = "edge"
    """What is labelled: each "edge", or each "node", which is an account."""
    id: str = ""
    """The column that names the edge or the account. Empty: the row's own edge."""
    id_prefix: str = ""
    """Goes before each of those ids, as edges.file.src_prefix or dst_prefix does."""
    label: str = ""
    """The column of the label. Empty: `path` lists frauds only, or there are no labels."""
    illicit: tuple[str, ...] = ()
    """The values that mean illicit; others are then licit. Empty: 1, yes, true and the like."""
    known_at: str = ""
    """The column of the time at which a label became known."""
    zone: str = ""
    """The column of that time's zone, in a file of labels."""
    delay: str | int = ""
    """From an edge to a label with no time. Empty: a window or, with known_at, mature_after."""
    fraud_kind: str = ""
    """The column of `path` that names a fraud's kind, for reports. Empty: one like fraud_type."""

    def __post_init__(self) -> None:
        if not self.id and (self.path or (self.label and self.kind == "node")):
            raise ValueError(f"id must be the column that names each label's {self.kind}")
        if self.kind == "node" and self.delay != "":
            raise ValueError("delay counts from an edge, so labels on accounts cannot have one")


@dataclass(frozen=True, slots=True)
class AccountLabelFile:
    """A file of confirmed and cleared accounts, which is read beside the labels on payments."""

    path: str = ""
    """The file. Empty: there is none."""
    id: str = ""
    """The column that names the account."""
    id_prefix: str = ""
    """Goes before each of those ids, as edges.file.src_prefix or dst_prefix does."""
    label: str = ""
    """The column of the label. Empty: every account in the file is confirmed."""
    illicit: tuple[str, ...] = ()
    """The values that mean illicit; others are then licit. Empty: 1, yes, true and the like."""
    known_at: str = ""
    """The column of the time at which a label became known."""
    zone: str = ""
    """The column of that time's zone."""

    def __post_init__(self) -> None:
        if self.path and not (self.id and self.known_at):
            raise ValueError("id and known_at must be columns of the file: a label needs its date")

    @property
    def as_label_file(self) -> LabelFile:
        return LabelFile(kind="node", **asdict(self))


@dataclass(frozen=True, slots=True)
class AccountFile:
    """A table of accounts, whose features each payment gains, as in `src.age` and `dst.ours`."""

    path: str = ""
    """The file, which is read again whenever it changes. Empty: there is none."""
    id: str = ""
    """The column that names the account."""
    id_prefix: str = ""
    """Goes before each of those ids, as edges.file.src_prefix or dst_prefix does."""
    owner: str = ""
    """The column that says whose it is, if there is one."""
    ours: str = ""
    """The column that says whether it is one of your own. Empty: all in the file are."""
    features: tuple[str, ...] = ()
    """The columns of numbers."""
    dates: tuple[str, ...] = ()
    """The columns of dates. A payment gets the days since each: `src.days_since_opened`."""
    categories: tuple[str, ...] = ()
    """The columns of categories."""
    known_at: str = ""
    """The column of the time from which a row holds. Empty: each account has one row."""

    def __post_init__(self) -> None:
        if bool(self.path) != bool(self.id) or (self.columns and not self.path):
            raise ValueError("path and id, the column that names the account, are both needed")
        if len(set(names := sum(self.feature_names, ()))) < len(names):
            raise ValueError('a column is listed twice, or is called "ours". Remove it')

    @property
    def columns(self) -> list[str]:
        named = self.id, self.owner, self.ours, *self.features, *self.dates, *self.categories
        return list(filter(None, [*named, self.known_at]))

    @property
    def feature_names(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The numbers and the categories that each payment gains."""
        if not self.path:
            return (), ()
        columns = self.features, self.dates, self.categories
        return account_feature_names(*columns, has_owners=bool(self.owner))


@dataclass(frozen=True, slots=True)
class FileMapping:
    """All the settings that reading an export takes.

    Attributes:
        edges: The columns of the edges.
        labels: The file and the columns of the labels.
        axis: The stream's time axis.
        features: The edge features and links to read.
        label_delay: The ticks from an edge to a label that has no time of its own.
        undated: Whether the labels on edges are marked `undated`, to keep them out of history.
        accounts: A further file, of labels on accounts.
    """

    edges: EdgeFile
    labels: LabelFile = field(default_factory=LabelFile)
    axis: TimeAxis = field(default_factory=TimeAxis)
    features: FeatureNames = field(default_factory=FeatureNames)
    label_delay: int = 0
    conventions: Conventions = field(default_factory=Conventions)
    undated: bool = False
    accounts: AccountLabelFile = field(default_factory=AccountLabelFile)

    @property
    def label_section(self) -> str:
        """The section of the config file that `labels` is from."""
        is_of_accounts = self.accounts.path and self.labels == self.accounts.as_label_file
        return "labels.accounts" if is_of_accounts else "labels.file"

    @property
    def own_axis(self) -> TimeAxis:
        """How the files write their times."""
        unit = "step" if self.axis.stepped else self.edges.time_unit
        return TimeAxis(unit, zone_named(self.edges.timezone) or self.axis.zone)
