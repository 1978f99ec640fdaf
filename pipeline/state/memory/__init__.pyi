from .chains import (
    LEAST_RATIO as LEAST_RATIO,
    MOST_RATIO as MOST_RATIO,
    likeliest_parent as likeliest_parent,
)
from .component import GraphMemory as GraphMemory
from .fans import DEGREE_DAYS as DEGREE_DAYS, FANS as FANS, add_fans as add_fans
from .records import (
    AMOUNT as AMOUNT,
    CHAIN_DAYS as CHAIN_DAYS,
    COUNT as COUNT,
    COUNTERPARTIES as COUNTERPARTIES,
    COUNTERPARTY as COUNTERPARTY,
    HORIZON_DAYS as HORIZON_DAYS,
    ILLICIT as ILLICIT,
    LICIT as LICIT,
    LINK_USER as LINK_USER,
    LINK_USERS as LINK_USERS,
    NEW as NEW,
    RECEIPT as RECEIPT,
    RECENT_DAYS as RECENT_DAYS,
    SIDES as SIDES,
    partly_known as partly_known,
)
from .timeline import (
    LINK_HORIZON_HOURS as LINK_HORIZON_HOURS,
    LINK_MEASURES as LINK_MEASURES,
    Measures as Measures,
)
from .view import MemoryView as MemoryView
