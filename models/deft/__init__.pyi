from .classifier import (
    Classifier as Classifier,
    ClassifierSpec as ClassifierSpec,
    integrated_gradients as integrated_gradients,
    typical_row as typical_row,
)
from .graph import Graph as Graph
from .heads import (
    KNOTS as KNOTS,
    MESSAGE_CHANNELS as MESSAGE_CHANNELS,
    ContextAggregation as ContextAggregation,
    EdgeHead as EdgeHead,
)
from .layer import (
    DeftEncoder as DeftEncoder,
    DeftLayer as DeftLayer,
    encode_gap as encode_gap,
    filters_in as filters_in,
    layer_state as layer_state,
)
from .link_predictor import LinkPredictor as LinkPredictor, past_contact as past_contact
from .second_stage import LAYER as LAYER, Corrector as Corrector, Surroundings as Surroundings
