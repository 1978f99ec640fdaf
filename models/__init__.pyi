from .core.settings import DeftSettings as DeftSettings
from .pyg_layer import DeftLayer as DeftLayer
