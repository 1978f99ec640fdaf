from .devices import CPU as CPU, choose_device as choose_device, on_device as on_device
from .errors import DeviceError as DeviceError, ModelError as ModelError
from .fitting import DiskDataset as DiskDataset, Epoch as Epoch, OnEpoch as OnEpoch, fit as fit
from .jit import in_place as in_place, inline as inline, kernel as kernel
from .label_bias import (
    CorrectedLabels as CorrectedLabels,
    PresumedLicit as PresumedLicit,
    correct_labels as correct_labels,
)
from .metrics import (
    Ranking as Ranking,
    average_precision as average_precision,
    calibration_error as calibration_error,
    mean_reciprocal_rank as mean_reciprocal_rank,
    minority_f1 as minority_f1,
    pr_auc as pr_auc,
)
from .network import (
    LIMIT as LIMIT,
    SOFT as SOFT,
    Dropout as Dropout,
    EncoderFactory as EncoderFactory,
    GraphEncoder as GraphEncoder,
    Network as Network,
    Scaler as Scaler,
    ShardStates as ShardStates,
    State as State,
    bound as bound,
    signed_log1p as signed_log1p,
)
from .operating_point import (
    OperatingPoint as OperatingPoint,
    finite_logit as finite_logit,
    platt as platt,
)
from .pyg import (
    Data as Data,
    GATConv as GATConv,
    MessagePassing as MessagePassing,
    TransformerConv as TransformerConv,
    add_self_loops as add_self_loops,
    gcn_norm as gcn_norm,
    remove_self_loops as remove_self_loops,
    to_undirected as to_undirected,
)
from .resampling import (
    ORIGIN as ORIGIN,
    Bootstrap as Bootstrap,
    Origins as Origins,
    Weights as Weights,
    origins_of as origins_of,
)
from .score_curve import ScoreCurve as ScoreCurve, Thresholds as Thresholds
from .scorer import FitJob as FitJob, Scorer as Scorer, score_sequence as score_sequence
from .settings import (
    SCORERS as SCORERS,
    DeftSettings as DeftSettings,
    FitSettings as FitSettings,
    ScorerName as ScorerName,
    Target as Target,
    Targets as Targets,
    Task as Task,
    TreeSettings as TreeSettings,
)
from .snapshot import (
    UNLABELLED as UNLABELLED,
    Arrays as Arrays,
    Example as Example,
    GraphSnapshot as GraphSnapshot,
    LabelCounts as LabelCounts,
    LinkExample as LinkExample,
    Rows as Rows,
    fields_of as fields_of,
)
