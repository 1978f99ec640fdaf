from .core.settings import DeftSettings as DeftSettings
from .deft.layer import DeftLayer as DeftLayer
