"""A WKV call as plain data, which the PyTorch and the JAX functions both follow.

Each backend's `rwkv6` has `plan_forward(call, cores)`, `plan_backward(call, cores)`, and `rwkv6(*constants)`, which
makes a launch's program. Tensors go by name, and a call with no elements needs no plan:

    forward   takes   r, k, v, w (batch, length, channels), u (channels,)
                      initial_state (states, heads, head_size, head_size) and int64 state_map (batch,), if it has them
              gives   output, and final_state if it `returns_state`
    backward  takes   the same, grad_out, and grad_state if the forward `returns_state` and that was used
              gives   grad_r, grad_k, grad_v, grad_w
                      grad_u_partial, whose sum over the first two axes is the gradient of u
                      grad_start, the gradient of each sequence's first state, if it `has_state`

Without a map, sequence `b` starts from state `b`, or from the only one.
"""

from collections.abc import Iterable
from typing import NamedTuple

HEAD_SIZES = (32, 64, 128)


class Spec(NamedTuple):
    shape: tuple[int, ...]
    dtype: str


class Launch(NamedTuple):
    """The kernel's arguments are `rows`, `reads` and `writes`, in that order. Only `rows` may be strided."""

    constants: tuple[str | int, ...]
    rows: tuple[str, ...]
    reads: tuple[str, ...]
    writes: tuple[str, ...]


class Plan(NamedTuple):
    launches: tuple[Launch, ...]
    # Results and scratch. One launch writes each, before any reads it.
    created: dict[str, Spec]
    # Tensors with no elements, which tell a kernel what the call lacks. They stand among `reads` and `writes`.
    absent: dict[str, Spec]


class Call(NamedTuple):
    dtype: str
    u_dtype: str
    heads: int
    head_size: int
    batch: int
    length: int
    has_state: bool
    has_map: bool
    returns_state: bool

    def launch(self, kernel: str, rows: str, reads: str, writes: str) -> Launch:
        constants = (kernel, self.dtype, self.u_dtype, self.heads, self.head_size)
        return Launch(constants, tuple(rows.split()), tuple(reads.split()), tuple(writes.split()))

    def forward_plan(self, launches: Iterable[Launch], **scratch: Spec) -> Plan:
        created = {"output": self._tokens(output_dtype(self.dtype)), "final_state": self.states(self.returns_state)}
        return self._plan(launches, {**created, **scratch})

    def backward_plan(self, launches: Iterable[Launch], **scratch: Spec) -> Plan:
        created = {f"grad_{name}": self._tokens(self.dtype) for name in "rkvw"}
        lacking = {} if self.returns_state else {"grad_state": self.states(False)}
        return self._plan(
            launches, {**created, **lacking, "grad_start": self.states(self.has_state), "no_map": NO_MAP, **scratch}
        )

    def states(self, present: bool) -> Spec:
        return Spec((self.batch if present else 0, self.heads, self.head_size, self.head_size), "float32")

    def _tokens(self, dtype: str) -> Spec:
        return Spec((self.batch, self.length, self.heads * self.head_size), dtype)

    def _plan(self, launches: Iterable[Launch], tensors: dict[str, Spec]) -> Plan:
        if not self.has_state:
            tensors["initial_state"] = self.states(False)
        if not self.has_map:
            tensors["state_map"] = NO_MAP
        absent = {name: spec for name, spec in tensors.items() if 0 in spec.shape}
        return Plan(tuple(launches), {name: spec for name, spec in tensors.items() if name not in absent}, absent)


NO_MAP = Spec((0,), "int64")


def output_dtype(dtype: str) -> str:
    """Sums over a long sequence can leave the range of fp16."""
    return "float32" if dtype == "float16" else dtype


def sweep_dtypes(dtype: str, reverse: bool) -> tuple[str, str]:
    """The types of a sweep's `v` and `output`.

    A reverse sweep is the same recurrence from the last token to the first. With `r` and `k` exchanged and the output's
    gradient for `v`, its state is the state's gradient and its output the gradient of `v`.
    """
    return (output_dtype(dtype), dtype) if reverse else (dtype, output_dtype(dtype))
