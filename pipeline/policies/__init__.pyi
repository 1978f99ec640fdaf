from .store import PolicyStore as PolicyStore
from .watcher import (
    RulesWatcher as RulesWatcher,
    read_in_force as read_in_force,
    read_policy as read_policy,
    watch_rules as watch_rules,
)
