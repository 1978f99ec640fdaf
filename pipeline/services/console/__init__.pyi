from .app import create_app as create_app, server_for as server_for
from .backend import open_context as open_context
from .index import Index as Index
