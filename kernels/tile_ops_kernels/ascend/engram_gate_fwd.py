"""Engram gate forward. A core keeps the weights and takes a run of tokens; a step is as many streams as fit.

A step makes two passes over rows that stay on the core: one sums them, and the other adds the gated value.
"""

from dataclasses import dataclass
from typing import Any

import tilelang.ascend.language as T

from tile_ops_kernels.ascend.chip import BUFFER_BYTES, LANES, REGISTER_BYTES
from tile_ops_kernels.ascend.exact_sum import exact_sum_of_products
from tile_ops_kernels.ascend.gate_math import gate_of, inverse_rms
from tile_ops_kernels.ascend.pipeline import (
    COPY_IN,
    COPY_OUT,
    FLAGS,
    SCALAR,
    VECTOR,
    Ring,
    held_index,
    read_once,
    set_flag,
    share,
    wait_flag,
)
from tile_ops_kernels.ascend.vectors import (
    Vector,
    await_memory,
    columns,
    load,
    load_one,
    loop,
    on_cores,
    store,
    store_one,
    sum_products,
    vector_code,
)
from tile_ops_kernels.engram_math import STREAMS, similarity
from tile_ops_kernels.sizes import ceil_div

# A register holds one of these for each row of 16 tokens. The first four are saved, a whole register at a time.
DOT, GATE, RSTD_X, RSTD_K, SUM_XX, SUM_KK, MARGIN = SCALARS = range(7)
# One set of registers is filled while the other is copied out.
SCALAR_SETS = 2
# A dot this small beside the magnitudes of its 64 lanes is summed again: see `gate_slope`. One random row in 3,000.
CANCELLED = 2.0**-14


@dataclass(frozen=True)
class Plan:
    hidden: int
    streams: int
    input_slots: int
    output_slots: int

    @property
    def steps_per_token(self) -> int:
        return STREAMS // self.streams

    @property
    def kv_rows(self) -> int:
        """The rows of a step's one copy from `kv`. The value follows the last key, so a whole token takes it along."""
        return self.streams + (self.streams == STREAMS)

    @property
    def value_slots(self) -> int:
        """The most tokens that the steps in flight can belong to."""
        return 1 + ceil_div(self.input_slots - 1, self.steps_per_token)

    @property
    def buffer_bytes(self) -> int:
        bf16_rows = 2 * STREAMS + self.value_slots + (2 * self.input_slots + self.output_slots) * self.streams
        return 2 * self.hidden * bf16_rows + SCALAR_SETS * len(SCALARS) * REGISTER_BYTES


def choose_plan(hidden: int) -> Plan:
    """The widest step that has three input slots, and then the most slots.

    Each step waits once for the gate's chain of roots and divisions, so wide steps come first. A third input slot is
    worth more than a second output slot, since a store also overlaps the next step's sums.
    """
    depths = [*((slots, 2) for slots in range(FLAGS, 2, -1)), (3, 1)]
    plans = [Plan(hidden, streams, *depth) for streams in (4, 2, 1) for depth in depths]
    plans += [Plan(hidden, 1, 2, 2), Plan(hidden, 1, 2, 1), Plan(hidden, 1, 1, 1)]
    return next((plan for plan in plans if plan.buffer_bytes <= BUFFER_BYTES), plans[-1])


def engram_gate_fwd(hidden: int, save_for_backward: bool, *, cores: int) -> Any:
    num_tokens = T.dynamic("num_tokens", "int64")
    plan = choose_plan(hidden)
    inputs, outputs = Ring(COPY_IN, VECTOR, plan.input_slots), Ring(VECTOR, COPY_OUT, plan.output_slots)
    ahead, span = plan.input_slots - 1, plan.kv_rows * hidden

    @T.prim_func
    def engram_gate_fwd(
        hidden_states: T.Tensor((num_tokens, STREAMS, hidden), "bfloat16"),
        kv: T.Tensor((num_tokens, (STREAMS + 1) * hidden), "bfloat16"),
        weight_fused: T.Tensor((STREAMS, hidden), "float32"),
        output: T.Tensor((num_tokens, STREAMS, hidden), "bfloat16"),
        dot: T.Tensor((num_tokens, STREAMS), "float32"),
        gate_score: T.Tensor((num_tokens, STREAMS), "float32"),
        rstd_x: T.Tensor((num_tokens, STREAMS), "float32"),
        rstd_k: T.Tensor((num_tokens, STREAMS), "float32"),
        eps: T.float32,
        clamp_value: T.float32,
    ) -> None:
        with on_cores(T.min(num_tokens, cores)) as core:
            chip = OnCore(plan, eps, clamp_value)
            first_token, tokens = share(num_tokens, T.min(num_tokens, cores), core)
            steps = tokens * plan.steps_per_token
            with inputs.in_use(), outputs.in_use():
                for turn in T.serial(steps + ahead):
                    # Loads are issued ahead, because the scalar pipe stops to read `MARGIN`.
                    if turn < steps:
                        coming = Step(plan, turn)
                        token, stream = first_token + coming.token, coming.first_stream
                        with inputs.filling(turn) as slot:
                            read_once(hidden_states[token, stream : stream + plan.streams, :], chip.x[slot, :, :])
                            read_once(kv[token, stream * hidden : stream * hidden + span], chip.k[slot, :])
                            if plan.streams < STREAMS and stream == 0:
                                read_once(kv[token, STREAMS * hidden :], chip.v[coming.value_slot, :])
                            if coming.token == 0:
                                streams = slice(stream, stream + plan.streams)
                                T.copy(weight_fused[streams, :], chip.weight[streams, :])
                    if turn >= ahead:
                        step = Step(plan, turn - ahead)
                        token, stream = first_token + step.token, step.first_stream
                        with inputs.draining(step.index):
                            with vector_code():
                                chip.compute_gates(step, find_cancelled=save_for_backward)
                            if save_for_backward:
                                set_flag(VECTOR, SCALAR)
                            with outputs.filling(step.index):
                                with vector_code():
                                    chip.add_gated_value(step)
                                if save_for_backward:
                                    wait_flag(VECTOR, SCALAR)
                                    for row in T.serial(plan.streams):
                                        if chip.scalars[step.scalar_set, MARGIN, step.first_lane + row] < 0.0:
                                            with vector_code():
                                                chip.sum_dot_exactly(step, row)
                        with outputs.draining(step.index) as slot:
                            T.copy(chip.out[slot, :, :], output[token, stream : stream + plan.streams, :])
                            filled = step.first_lane + plan.streams
                            if save_for_backward and (filled == LANES or step.index == steps - 1):
                                start = token * STREAMS + stream - step.first_lane
                                for name, saved in ((DOT, dot), (GATE, gate_score), (RSTD_X, rstd_x), (RSTD_K, rstd_k)):
                                    T.copy(
                                        chip.scalars[step.scalar_set, name, :filled],
                                        T.reshape(saved, (num_tokens * STREAMS,))[start : start + filled],
                                    )

    return engram_gate_fwd


class Step:
    """Where a step's rows lie, counted from the core's first token."""

    def __init__(self, plan: Plan, index: Any) -> None:
        self.index = index
        self.token = index // plan.steps_per_token
        self.first_stream = index % plan.steps_per_token * plan.streams
        self.weight_row = held_index(self.first_stream)
        self.input_slot = held_index(index % plan.input_slots)
        self.output_slot = held_index(index % plan.output_slots)
        self.value_slot = held_index(index // plan.steps_per_token % plan.value_slots)
        self.scalar_set = held_index(index // (LANES // plan.streams) % SCALAR_SETS)
        self.first_lane = held_index(index % (LANES // plan.streams) * plan.streams)


class OnCore:
    """A core's buffers, and the vector code that works on them."""

    def __init__(self, plan: Plan, eps: Any, clamp_value: Any) -> None:
        self.hidden, self.streams, self.eps, self.clamp_value = plan.hidden, plan.streams, eps, clamp_value
        self.weight = T.alloc_shared((STREAMS, plan.hidden), "float32")
        self.x = T.alloc_shared((plan.input_slots, plan.streams, plan.hidden), "bfloat16")
        self.k = T.alloc_shared((plan.input_slots, plan.kv_rows * plan.hidden), "bfloat16")
        self.v, self.v_start = self.k, STREAMS * plan.hidden
        if plan.streams < STREAMS:
            self.v, self.v_start = T.alloc_shared((plan.value_slots, plan.hidden), "bfloat16"), 0
        self.out = T.alloc_shared((plan.output_slots, plan.streams, plan.hidden), "bfloat16")
        self.scalars = T.alloc_shared((SCALAR_SETS, len(SCALARS), LANES), "float32")

    def compute_gates(self, step: Step, find_cancelled: bool) -> None:
        for row in loop(self.streams):
            self._sum_row(step, row, find_cancelled)
        self._gates_from_sums(step)

    def add_gated_value(self, step: Step) -> None:
        gates = [load_one(self.scalars[step.scalar_set, GATE, step.first_lane + row]) for row in range(self.streams)]
        for column in columns(self.hidden):
            value = load(self.v[step.value_slot, self.v_start + column])
            for row, gate in enumerate(gates):
                x = load(self.x[step.input_slot, row, column])
                store(self.out[step.output_slot, row, column], x.plus_product(gate, value))

    def sum_dot_exactly(self, step: Step, row: Any) -> None:
        def pair_at(column: Any) -> tuple[Vector, Vector]:
            x, k, weight = self._operands(step, row, column)
            # The product of two bf16 values is exact.
            return x * k, weight

        dot = exact_sum_of_products(self.hidden, pair_at)
        store_one(self.scalars[step.scalar_set, DOT, step.first_lane + row], dot)
        self._gates_from_sums(step)

    def _sum_row(self, step: Step, row: Any, find_cancelled: bool) -> None:
        def pairs_at(column: Any) -> list[tuple[Vector, Vector]]:
            x, k, weight = self._operands(step, row, column)
            return [(x, x), (k, k), (x * k, weight)]

        squares_x, squares_k, terms = sum_products(self.hidden, 3, pairs_at)
        sums = {SUM_XX: squares_x.sum(), SUM_KK: squares_k.sum(), DOT: terms.sum()}
        if find_cancelled:
            sums[MARGIN] = abs(sums[DOT]) - abs(terms).sum() * CANCELLED
        for name, value in sums.items():
            store_one(self.scalars[step.scalar_set, name, step.first_lane + row], value)

    def _gates_from_sums(self, step: Step) -> None:
        """All 64 lanes cost no more than one. Earlier rows get the same results again; later ones are never used."""
        await_memory()
        sum_xx, sum_kk, dot = (load(self.scalars[step.scalar_set, name, 0]) for name in (SUM_XX, SUM_KK, DOT))
        rstd_x, rstd_k = inverse_rms(sum_xx, self.hidden, self.eps), inverse_rms(sum_kk, self.hidden, self.eps)
        gate = gate_of(similarity(dot, rstd_x, rstd_k, self.hidden), self.clamp_value)
        for name, value in ((GATE, gate), (RSTD_X, rstd_x), (RSTD_K, rstd_k)):
            store(self.scalars[step.scalar_set, name, 0], value)

    def _operands(self, step: Step, row: Any, column: Any) -> tuple[Vector, Vector, Vector]:
        x = load(self.x[step.input_slot, row, column])
        k = load(self.k[step.input_slot, row * self.hidden + column])
        return x, k, load(self.weight[step.weight_row + row, column])
