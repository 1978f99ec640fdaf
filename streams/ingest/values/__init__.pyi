from .currencies import (
    OWN_CURRENCY as OWN_CURRENCY,
    CurrencyParser as CurrencyParser,
    DatedRates as DatedRates,
)
from .dates import (
    CLOCK as CLOCK,
    dates_by_order as dates_by_order,
    is_date as is_date,
    likely_orders as likely_orders,
    split_time as split_time,
)
from .labels import (
    FlagParser as FlagParser,
    KindParser as KindParser,
    LabelParser as LabelParser,
    UndecidedParser as UndecidedParser,
)
from .numbers import (
    DecimalMark as DecimalMark,
    DirectionParser as DirectionParser,
    NumberParser as NumberParser,
    SignParser as SignParser,
    currency_code as currency_code,
    is_credit as is_credit,
    is_no_number as is_no_number,
    split_number as split_number,
    subunits as subunits,
)
from .parser import (
    MAX_EXACT_FLOAT as MAX_EXACT_FLOAT,
    InvalidValue as InvalidValue,
    Parser as Parser,
    Section as Section,
    Shortcut as Shortcut,
    Values as Values,
    as_list as as_list,
    as_text as as_text,
    matches as matches,
    tidied as tidied,
    unscaled_decimal as unscaled_decimal,
    unwrapped as unwrapped,
)
from .statuses import StatusParser as StatusParser, spelt as spelt
from .texts import CategoryParser as CategoryParser, IdParser as IdParser, LinkParser as LinkParser
from .times import (
    ALL_ORDERS as ALL_ORDERS,
    TimeParser as TimeParser,
    Zoned as Zoned,
    ZoneParser as ZoneParser,
    is_count as is_count,
    zone_of as zone_of,
)
