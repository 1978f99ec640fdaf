"""Feature set 3, and its past-only part. Each is that of set 2, with further edge columns."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ....models.core import Rows, Task
from ....streams.records import FeatureNames
from ...config import HistoryConfig
from ...state import Keys, Profiles, WindowContext, value_keys
from ..spec import Block, Columns, FeatureSpec, by_name
from ..v2 import walks
from ..v2.feature_set import FeatureSetV2, LiveInputs, PastOnlyFeatures
from . import profiles, suspicion


class PastOnlyFeaturesV3(PastOnlyFeatures):
    """`PastOnlyFeatures`, with the history of the user's own fields, and with suspicion.

    History does not hold the suspicion, so `compute` leaves its columns 0, for `with_suspicion`.
    """

    id = "v3-arrival"

    def __init__(self, config: HistoryConfig, task: Task) -> None:
        super().__init__(config, task)
        self.state += (Profiles,) * _has_own_fields(config.edge_features)

    def edge_specs(self) -> list[FeatureSpec]:
        return [*_with_profiles(super().edge_specs(), self.config), *suspicion.specs()]

    def _more_blocks(self, context: WindowContext) -> list[Block]:
        names, edges = self.config.edge_features, context.window.edges
        found = context.view(Profiles).at_arrival if Profiles in self.state else None
        return self._blocks(found, value_keys(edges, len(names.categories)), None)

    def _more_live_blocks(self, inputs: LiveInputs) -> list[Block]:
        return self._blocks(inputs.profiles, inputs.batch.values, inputs.suspicion)

    def _blocks(self, found: Rows | None, values: Keys, around: Rows | None) -> list[Block]:
        if around is None:
            around = np.zeros((len(values), len(suspicion.COLUMNS)), np.float32)
        own = [] if found is None else profiles.blocks(found, values, self.config.edge_features)
        return [*own, Block(suspicion.COLUMNS, around.T)]


class FeatureSetV3(FeatureSetV2):
    """Set 2, with the history of the user's own fields. Without any, its columns are set 2's."""

    id = "v3"

    def __init__(self, config: HistoryConfig, task: Task) -> None:
        super().__init__(config, task)
        self.state += (Profiles,) * (task == "edge" and _has_own_fields(config.edge_features))

    def edge_specs(self) -> list[FeatureSpec]:
        return _with_profiles(super().edge_specs(), self.config)

    def _edge_columns(self, context: WindowContext, between: walks.Walks) -> Columns:
        columns, names = super()._edge_columns(context, between), self.config.edge_features
        if Profiles not in self.state:
            return columns
        values = value_keys(context.window.edges, len(names.categories))
        return columns | by_name(*profiles.blocks(context.view(Profiles).at_close, values, names))


def _has_own_fields(names: FeatureNames) -> bool:
    return bool(names.numbers or names.categories)


def _with_profiles(of_set_2: Sequence[FeatureSpec], config: HistoryConfig) -> list[FeatureSpec]:
    names = config.edge_features

    def with_code(spec: FeatureSpec) -> FeatureSpec:
        if spec.category is None:
            return spec
        code = profiles.code_columns(names.categories[spec.category])
        return replace(spec, columns=(*spec.columns, *code))

    return [*map(with_code, of_set_2), *profiles.specs(names)]
