from .aggregates import (
    AggregateDefinition as AggregateDefinition,
    EdgeField as EdgeField,
    How as How,
    feature_set_id as feature_set_id,
    field_names as field_names,
    split_feature_set_id as split_feature_set_id,
)
from .config import FORMAT_VERSION as FORMAT_VERSION, Config as Config
from .fingerprint import (
    Fingerprint as Fingerprint,
    HistoryConfig as HistoryConfig,
    require_same as require_same,
)
from .home import Home as Home
from .loading import (
    Settings as Settings,
    as_environment as as_environment,
    is_setting as is_setting,
    merge as merge,
    read_environment as read_environment,
    read_file as read_file,
    to_config as to_config,
)
from .locating import SettingError as SettingError
from .lookback import SuspectLimits as SuspectLimits
from .moments import MOMENTS as MOMENTS, Moment as Moment
from .retraining import AUTO as AUTO, Periods as Periods, count_windows as count_windows
from .rules import (
    END as END,
    MAX_RULES as MAX_RULES,
    Entries as Entries,
    Rule as Rule,
    RulesFile as RulesFile,
    Stamp as Stamp,
    as_typed as as_typed,
    check_entry as check_entry,
    entries_in as entries_in,
    list_name_problem as list_name_problem,
    rule_problem as rule_problem,
    stamp_of as stamp_of,
)
from .sections import (
    HistorySection as HistorySection,
    Kafka as Kafka,
    MetricsSection as MetricsSection,
    Reasons as Reasons,
    Rules as Rules,
    Split as Split,
    Storage as Storage,
)
from .services import (
    Console as Console,
    EventType as EventType,
    OpenIdConnect as OpenIdConnect,
    Serve as Serve,
    Webhook as Webhook,
)
from .writing import render as render
