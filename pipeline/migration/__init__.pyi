from .archive import (
    is_due as is_due,
    migrate_archive as migrate_archive,
    read_checkpoint as read_checkpoint,
)
from .home import migrate as migrate, open_home as open_home
from .models import add_flavours as add_flavours
from .snapshots import convert_snapshot as convert_snapshot
