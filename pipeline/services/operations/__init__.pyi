from .http import (
    MAX_HEADER_BYTES as MAX_HEADER_BYTES,
    Connections as Connections,
    http_server as http_server,
    metrics_route as metrics_route,
    probe_route as probe_route,
)
from .listener import (
    Listener as Listener,
    names_loopback as names_loopback,
    open_listener as open_listener,
)
from .mapping_checks import FieldPresence as FieldPresence
from .metrics import (
    Metrics as Metrics,
    Phase as Phase,
    Role as Role,
    serve_metrics as serve_metrics,
)
from .status import examine as examine, lag as lag
