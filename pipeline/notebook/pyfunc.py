"""What `mlflow.pyfunc.load_model` runs for a deftstream model. Stored models name this module."""

from pathlib import Path
from typing import Any

import msgspec

from ..config import merge, to_config
from ..engine import Model, Policy
from ..lifecycle.evaluation import OfflineScoring
from ..lifecycle.registry import VERSION_FILE, own_files
from ..sources import open_file_source
from .frames import frame_of, scores_of


class FrameScorer:
    """Scores each frame from an empty history, as the command `score` does a file.

    Args:
        settings_file: The stream's settings, within the model's folder.
    """

    def __init__(self, settings_file: Path) -> None:
        self._settings = msgspec.json.decode(settings_file.read_bytes())
        self._place = str(settings_file)
        files, named = own_files(settings_file.parents[1]), settings_file.with_name(VERSION_FILE)
        version = named.read_text() if named.exists() else ""
        self._model = Model.load(files, version, to_config(self._settings, self._place))

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> Any:
        """Score a frame. `params` may have `at`, and `labels` for a file of labels."""
        params = params or {}
        labels = {"labels": {"file": {"path": params.get("labels") or None}}}
        config = to_config(merge(self._settings, labels), self._place)
        source = open_file_source(frame_of(model_input, "The frame"), config)
        scoring = OfflineScoring(self._model, Policy(), params.get("at", "close"))
        return scores_of(model_input, source, config, scoring)


def _load_pyfunc(data_path: str) -> FrameScorer:
    return FrameScorer(Path(data_path))
