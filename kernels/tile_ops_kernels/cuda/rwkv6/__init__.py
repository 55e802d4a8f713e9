"""WKV on CUDA: which kernels a call launches, and in which order.

A block walks one head of one sequence. Where that would leave most cores idle, the sequence is cut into pieces. A first
kernel finds what each piece adds to the state and how much of the old state it keeps, so that all can start at once:

    tokens      | piece 0          | piece 1          | piece 2              |
    summary     | added0, kept0    | added1, kept1    |
    sweep       | from S           | from S1          | from kept1 S1 + added1       S1 = kept0 S + added0

The backward sweeps from the end, which gives the gradient of `v` and leaves a checkpoint of the state's gradient for
each segment. `key_gradients` then walks forward with the state itself, which is therefore never stored.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from tile_ops_kernels.cuda.rwkv6.chunks import SPAN, blocks_per_core
from tile_ops_kernels.cuda.rwkv6.key_gradients import key_gradients
from tile_ops_kernels.cuda.rwkv6.states import SEGMENT, checkpoint_shape, summary_shape
from tile_ops_kernels.cuda.rwkv6.step import step
from tile_ops_kernels.cuda.rwkv6.sweep import summary, sweep
from tile_ops_kernels.rwkv6_plan import Call, Plan, Spec, output_dtype
from tile_ops_kernels.sizes import ceil_div, round_up

KERNELS: dict[str, Callable[..., Any]] = {
    "step": step,
    "summary": partial(summary, reverse=False),
    "sweep": partial(sweep, reverse=False),
    "reverse_summary": partial(summary, reverse=True),
    "reverse_sweep": partial(sweep, reverse=True),
    "key_gradients": key_gradients,
}
# Two pieces gain less than their summary costs, and each piece reads the summaries of all before it.
MIN_PIECES, MAX_PIECES = 3, 16
# A shorter piece saves less time than one more launch takes.
MIN_PIECE_TOKENS = 128


def rwkv6(kernel: str, dtype: str, u_dtype: str, heads: int, head_size: int, *, strided: bool = False) -> Any:
    return KERNELS[kernel](dtype, u_dtype, heads, head_size, strided)


def plan_forward(call: Call, cores: int) -> Plan:
    # A sweep on tensor cores would pad the one token to a span.
    if call.length == 1:
        return call.forward_plan([call.launch("step", "r k v w", "u initial_state state_map", "output final_state")])
    pieces = count_pieces(call, cores)
    summaries = [call.launch("summary", "k v w", "", "summaries")] if pieces > 1 else []
    last = call.launch("sweep", "r k v w", "u initial_state state_map summaries", "output final_state no_checkpoints")
    return call.forward_plan(
        [*summaries, last], summaries=_summaries(call, pieces), no_checkpoints=_checkpoints(call, 0)
    )


def plan_backward(call: Call, cores: int) -> Plan:
    pieces = count_pieces(call, cores)
    summaries = [
        call.launch("summary", "k v w", "", "summaries"),
        call.launch("reverse_summary", "r grad_out w", "", "grad_summaries"),
    ]
    reverse_sweep = call.launch(
        "reverse_sweep", "k r grad_out w", "u grad_state no_map grad_summaries", "grad_v grad_start checkpoints"
    )
    last = call.launch(
        "key_gradients",
        "grad_out r k v w",
        "u initial_state state_map summaries checkpoints",
        "grad_r grad_k grad_w grad_u_partial",
    )
    return call.backward_plan(
        [*(summaries if pieces > 1 else []), reverse_sweep, last],
        summaries=_summaries(call, pieces),
        grad_summaries=_summaries(call, pieces),
        checkpoints=_checkpoints(call, round_up(call.length, SPAN) // SEGMENT),
        grad_u_partial=Spec((pieces, call.batch, call.heads * call.head_size), "float32"),
    )


def count_pieces(call: Call, cores: int) -> int:
    """As many as run at once. All but the last have the same number of spans, and none is empty."""
    room = cores * blocks_per_core(call.head_size) // (call.batch * call.heads)
    pieces = min(room, MAX_PIECES, call.length // MIN_PIECE_TOKENS)
    if pieces < MIN_PIECES:
        return 1
    spans = ceil_div(call.length, SPAN)
    return ceil_div(spans, ceil_div(spans, pieces))


def _summaries(call: Call, pieces: int) -> Spec:
    return Spec(summary_shape(pieces - 1, call.batch, call.heads, call.head_size), "float32")


def _checkpoints(call: Call, segments: int) -> Spec:
    return Spec(checkpoint_shape(segments, call.batch, call.heads, call.head_size), output_dtype(call.dtype))
