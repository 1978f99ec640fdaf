from .accounts import AccountTable as AccountTable, account_feature_names as account_feature_names
from .decoding import (
    VERDICT_PARTITIONS as VERDICT_PARTITIONS,
    Decoded as Decoded,
    DecodedEdge as DecodedEdge,
    Decoder as Decoder,
    decode_jointly as decode_jointly,
)
from .deserializer import Deserializer as Deserializer, parse_json as parse_json
from .encoding import Encoder as Encoder, encode as encode
from .forms import Export as Export
from .mapping import (
    ABSENT as ABSENT,
    EDGE_FIELDS as EDGE_FIELDS,
    JOINED_BY as JOINED_BY,
    Conventions as Conventions,
    FieldMapping as FieldMapping,
    FieldPath as FieldPath,
    Group as Group,
    LabelMapping as LabelMapping,
    NodeMapping as NodeMapping,
    plain as plain,
)
from .validation import (
    Field as Field,
    Notation as Notation,
    RecordProblem as RecordProblem,
    Validator as Validator,
    edge_validator as edge_validator,
)
