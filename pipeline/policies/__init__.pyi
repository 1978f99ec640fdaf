from .changes import (
    AS_IT_IS as AS_IT_IS,
    LONGEST_TEXT as LONGEST_TEXT,
    MAX_PROPOSED as MAX_PROPOSED,
    RuleChanges as RuleChanges,
    require_second_person as require_second_person,
)
from .proposals import (
    Proposal as Proposal,
    ProposalStore as ProposalStore,
    sole_writer as sole_writer,
)
from .rulebook import (
    RULEBOOK as RULEBOOK,
    TRIAL as TRIAL,
    Entry as Entry,
    Person as Person,
    Release as Release,
    Rulebook as Rulebook,
    RulebookStore as RulebookStore,
)
from .store import PolicyStore as PolicyStore
from .watcher import (
    RulesWatcher as RulesWatcher,
    read_in_force as read_in_force,
    read_policy as read_policy,
    watch_rules as watch_rules,
)
