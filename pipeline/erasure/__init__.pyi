from .files import erase_pending as erase_pending, is_due as is_due
from .forgotten import Forgotten as Forgotten
from .records import Erasure as Erasure, ErasureStore as ErasureStore
