from .csv_reader import CsvReader as CsvReader
from .file_source import FileSource as FileSource
from .formats import Export as Export, Frame as Frame
from .guessing import FEW_ACCOUNTS as FEW_ACCOUNTS, Keys as Keys
from .lookups import (
    WatchedFile as WatchedFile,
    read_accounts as read_accounts,
    read_fraud_kinds as read_fraud_kinds,
    read_rates as read_rates,
)
from .mapping import (
    AccountFile as AccountFile,
    AccountLabelFile as AccountLabelFile,
    EdgeFile as EdgeFile,
    FileMapping as FileMapping,
    LabelFile as LabelFile,
)
from .sample import TableSample as TableSample
from .table_reader import Rows as Rows, listed as listed
from .unpacking import TextLines as TextLines, Unpacked as Unpacked
