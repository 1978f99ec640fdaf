from .backfill import Backfill as Backfill
from .backup import back_up as back_up, require_whole as require_whole
from .rebuild import Conversion as Conversion, Rebuild as Rebuild
from .verify import TOLERANCE_WITH_A_GPU as TOLERANCE_WITH_A_GPU, Verifier as Verifier
