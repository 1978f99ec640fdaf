from .broker import (
    LocalBroker as LocalBroker,
    find_java as find_java,
    new_cluster_id as new_cluster_id,
)
