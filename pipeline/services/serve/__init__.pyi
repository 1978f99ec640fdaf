from .resources import ServeMetrics as ServeMetrics
from .senders import tending_idle_journals as tending_idle_journals
from .service import prepared_server as prepared_server, run_server as run_server
