"""The one place that imports PyTorch Geometric.

PyG 2.8 calls `torch.jit.script` on two pooling classes as it is imported, and torch 2.16 has
dropped that function. Those classes work the same as plain Python, so a stub takes the function's
place during the import.
"""

import torch

if _stubbed := not hasattr(torch.jit, "script"):
    torch.jit.__dict__["script"] = lambda definition: definition
try:
    from torch_geometric.data import Data
    from torch_geometric.nn import GATConv, MessagePassing, TransformerConv
    from torch_geometric.nn.conv.gcn_conv import gcn_norm
    from torch_geometric.utils import add_self_loops, remove_self_loops, to_undirected
finally:
    if _stubbed:
        del torch.jit.__dict__["script"]

__all__ = [
    "Data",
    "GATConv",
    "MessagePassing",
    "TransformerConv",
    "add_self_loops",
    "gcn_norm",
    "remove_self_loops",
    "to_undirected",
]
