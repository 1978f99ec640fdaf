from .access import (
    WIDTH as WIDTH,
    Handle as Handle,
    edit as edit,
    find as find,
    load as load,
    load_all as load_all,
    reload as reload,
    room_in as room_in,
    store as store,
    store_all as store_all,
)
from .budget import Budget as Budget
from .folder import SUFFIX as SUFFIX, Folder as Folder, HeldFile as HeldFile
from .layered_table import LayeredTable as LayeredTable
from .memtable import Rows as Rows
from .pointers import SEEN as SEEN, WORD as WORD, Pointer as Pointer, words_at as words_at
from .run import DamagedRun as DamagedRun, Run as Run
