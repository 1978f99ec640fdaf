import pytest
import torch

from deftstream.models.core.network import dropout


@pytest.mark.parametrize("share", [0.1, 0.15, 0.9])
def test_it_drops_its_share_of_every_column_and_keeps_the_mean(share):
    torch.manual_seed(0)
    kept = dropout(torch.ones(50_001, 8), share, training=True)
    assert (kept == 0).float().mean(0).tolist() == pytest.approx([share] * 8, abs=0.01)
    assert kept.mean().item() == pytest.approx(1, abs=0.02)


def test_it_does_nothing_outside_training_or_with_no_share():
    x = torch.randn(3, 5)
    assert dropout(x, 0.5, training=False) is dropout(x, 0, training=True) is x
