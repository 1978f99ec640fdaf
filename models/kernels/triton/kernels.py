"""Triton kernels for the steps that torch does in many passes over memory, or with atomic sums.

Triton's blocks are powers of two, so rows are padded with zeros to `WIDE` lanes. No kernel is
specialised on what differs between windows, or a stream would stall while Triton compiles again.
"""

# Triton reads annotations as its own types, and has none for most arguments.
# ruff: noqa: ANN001, ANN201, ANN202
# pyright: reportMissingImports=false, reportArgumentType=false, reportGeneralTypeIssues=false

from typing import Any

import torch
import triton
import triton.language as tl


@triton.jit(do_not_specialize=["size"])
def scale(x, mean, gain, out, size, features, soft, limit, BLOCK: tl.constexpr):
    """`Scaler.forward`, for one block of the flattened features."""
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    raw = tl.load(x + at, at < size, 0.0)
    squashed = tl.where(raw < 0, -1.0, 1.0) * _log1p(tl.abs(raw))
    z = (squashed - tl.load(mean + at % features)) * tl.load(gain + at % features) / soft
    z = tl.where(raw == raw, z, 0.0)
    far = tl.minimum(tl.abs(z), 1e6)
    bounded = soft * tl.minimum(tl.log(far + tl.sqrt(far * far + 1)), limit)
    tl.store(out + at, tl.where(z < 0, -bounded, bounded), at < size)


@triton.jit(do_not_specialize_on_alignment=["neighbours"])
def propagate(
    nodes,
    starts,
    neighbours,
    x,
    scale,
    out,
    width,
    LOOPS: tl.constexpr,
    WIDE: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """One node's row of `S A S x`, for a diagonal `S`. With `LOOPS`, of `S (A + I) S x`."""
    node, lane = tl.load(nodes + tl.program_id(0)), tl.arange(0, WIDE)
    total = tl.zeros((BLOCK, WIDE), tl.float32)
    first, end = tl.load(starts + node), tl.load(starts + node + 1)
    while first < end:
        at = first + tl.arange(0, BLOCK)
        row = tl.load(neighbours + at, at < end, 0)
        counts = (at < end) & ((row != node) | LOOPS)
        cells = counts[:, None] & (lane < width)[None, :]
        values = tl.load(x + row[:, None] * width + lane[None, :], cells, 0.0)
        total += tl.load(scale + row, counts, 0.0)[:, None] * values
        first += BLOCK
    tl.store(out + node * width + lane, tl.load(scale + node) * tl.sum(total, 0), lane < width)


@triton.jit(do_not_specialize_on_alignment=["neighbours"])
def attend(
    nodes,
    starts,
    neighbours,
    query,
    key,
    value,
    out,
    heads,
    depth,
    ADDITIVE: tl.constexpr,
    HEADS: tl.constexpr,
    DEPTH: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """One node's softmax over its neighbours, a block of them at a time, with a running maximum.

    A head's score is `query · key` or, if `ADDITIVE`, GAT's `LeakyReLU(Σ query + Σ key)`.
    """
    node, width = tl.load(nodes + tl.program_id(0)), heads * depth
    head, lane = tl.arange(0, HEADS)[:, None], tl.arange(0, DEPTH)[None, :]
    channel, real = head * depth + lane, (head < heads) & (lane < depth)
    own = tl.load(query + node * width + channel, real, 0.0)

    top = tl.full((HEADS,), float("-inf"), tl.float32)
    total, mixed = tl.zeros((HEADS,), tl.float32), tl.zeros((HEADS, DEPTH), tl.float32)
    first, end = tl.load(starts + node), tl.load(starts + node + 1)
    while first < end:
        at = first + tl.arange(0, BLOCK)
        rows = tl.load(neighbours + at, at < end, 0)[:, None, None] * width + channel[None]
        present = (at < end)[:, None, None] & real[None]
        keys = tl.load(key + rows, present, 0.0)
        if ADDITIVE:
            scores = tl.sum(keys + own[None], 2)
            scores = tl.maximum(scores, 0.2 * scores)  # pyright: ignore[reportOperatorIssue]
        else:
            scores = tl.sum(keys * own[None], 2)
        scores = tl.where((at < end)[:, None], scores, float("-inf"))
        higher = tl.maximum(top, tl.max(scores, 0))
        fade, weights = tl.exp(top - higher), tl.exp(scores - higher[None])
        values = tl.load(value + rows, present, 0.0)
        mixed = mixed * fade[:, None] + tl.sum(weights[:, :, None] * values, 0)
        total, top, first = total * fade + tl.sum(weights, 0), higher, first + BLOCK
    tl.store(out + node * width + channel, mixed / total[:, None], real)


@triton.jit(do_not_specialize=["edges"])
def score_edges(
    as_src,
    as_dst,
    edge_index,
    edge_attr,
    hinges,
    knots,
    middle,
    middle_bias,
    last,
    out,
    edges,
    features,
    width,
    KNOTS: tl.constexpr,
    WIDE: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """`EdgeHead`, from its nodes' terms on. Weights are [inputs, outputs]."""
    edge = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    lane, real = tl.arange(0, WIDE), edge < edges
    cells = real[:, None] & (lane < width)[None, :]
    src, dst = tl.load(edge_index + edge, real, 0), tl.load(edge_index + edges + edge, real, 0)
    hidden = tl.load(as_src + src[:, None] * width + lane[None, :], cells, 0.0)
    hidden += tl.load(as_dst + dst[:, None] * width + lane[None, :], cells, 0.0)

    first = 0
    while first < features:
        feature = first + tl.arange(0, 32)
        given = real[:, None] & (feature < features)[None, :]
        x = tl.load(edge_attr + edge[:, None] * features + feature[None, :], given, 0.0)
        hidden += _times(x, hinges, feature, features, lane, width)
        for k in tl.static_range(KNOTS):
            hinged, own = tl.maximum(x - tl.load(knots + k), 0.0), (k + 1) * features * width
            hidden += _times(hinged, hinges + own, feature, features, lane, width)
        first += 32

    hidden = _times(tl.maximum(hidden, 0.01 * hidden), middle, lane, width, lane, width)
    hidden += tl.load(middle_bias + lane, lane < width, 0.0)[None, :]
    hidden = tl.maximum(hidden, 0.01 * hidden) * tl.load(last + lane, lane < width, 0.0)[None, :]
    tl.store(out + edge, tl.sum(hidden, 1), real)


def launch(kernel: Any, programs: int, *arguments: Any, warps: int = 4) -> None:
    """Run a kernel on its first argument's device. With no programs, it is only compiled."""
    with torch.cuda.device_of(arguments[0]):
        kernel[(programs,)](*arguments, num_warps=warps, enable_fp_fusion=True)


@triton.jit
def _times(x, weights, row, rows, lane, width):
    cells = (row < rows)[:, None] & (lane < width)[None, :]
    matrix = tl.load(weights + row[:, None] * width + lane[None, :], cells, 0.0)
    # One TF32 product keeps 10 bits, and scores must match the CPU's within 1e-4.
    return tl.dot(x, matrix, input_precision="tf32x3")


@triton.jit
def _log1p(x):
    """The quotient undoes the rounding of `1 + x`."""
    rounded = (1 + x) - 1
    return tl.where(rounded == 0, x, tl.log(1 + x) * (x / tl.maximum(rounded, 1e-30)))
