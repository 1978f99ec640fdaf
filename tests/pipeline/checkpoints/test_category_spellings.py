"""An archive that holds categories in other than their canonical form."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from deftstream.pipeline.archive import Archive
from deftstream.pipeline.lifecycle.retraining import RetrainingDataset
from deftstream.pipeline.lifecycle.training import ArchiveTrainingSource, prepare
from deftstream.pipeline.maintenance import Verifier
from tests.support import backfill, config_for, fit


def spelt(recording, *spellings):
    texts = pa.array([[spellings[n % len(spellings)]] for n in range(len(recording.edges))])
    return replace(recording, edges=recording.edges.set_column(6, "categories", texts))


def test_it_verifies_as_it_is_but_trains_as_the_stream_spells(recording, tmp_path):
    sections = {"edges": {"categories": ["mcc"]}, "train": {"scorer": "trees"}}
    config = config_for(recording, trees={"rounds": 3}, **sections)
    old, new = spelt(recording, "7995.0", "true", "N/A"), spelt(recording, "7995", "True", None)
    model, inputs = fit(old, config), []
    for name, source in (("old", old), ("new", new)):
        archive = Archive(str(tmp_path / name), config.axis)
        backfill(archive, source, config, model)
        verifier = Verifier(config, lambda _: model)
        list(verifier.check(archive, range(20)))
        assert (verifier.report.windows, verifier.report.differences) == (19, [])

        trained = prepare(ArchiveTrainingSource.open(archive, config), config, tmp_path / name)
        first = trained.train[0].snapshot.edge_attr
        inputs.append((first, RetrainingDataset(archive, config, tmp_path / name).digest))
    np.testing.assert_equal(*inputs)
