"""Engram gate backward. A team of one or two cores takes a run of tokens and sums them into its own partial.

A token is visited twice, in tiles of columns. The first visit sums `grad_out * v` and yields `grad_v`; the second
needs that whole sum for the other gradients. Each step makes a first visit to one tile, and a second visit to the same
tile of the token before. So every step moves the same bytes, and only `grad_out` waits on the core between visits.
Results overwrite operands that are used up, which leaves room for wide tiles:

    grad_out of the token before -> grad_x        k -> grad_k        x, first row -> grad_v

A core also keeps the weights of its streams and their gradient. Where four streams' do not fit, two cores take two
each. Both then read `v`, and each reads half of its partner's `grad_out`.
"""

from dataclasses import dataclass
from typing import Any

import tilelang.ascend.language as T

from tile_ops_kernels.ascend.chip import BUFFER_BYTES, KEEP_IN_L2, LANES, LINE_ELEMENTS, PASS_L2, REGISTER_BYTES
from tile_ops_kernels.ascend.gate_math import gate_slope
from tile_ops_kernels.ascend.pipeline import (
    COPY_IN,
    COPY_OUT,
    FLAGS,
    VECTOR,
    InPlaceRing,
    Pieces,
    held_index,
    read_once,
    share,
)
from tile_ops_kernels.ascend.vectors import (
    Accumulator,
    await_memory,
    columns,
    full,
    load,
    load_one,
    loop,
    on_cores,
    store,
    store_one,
    vector_code,
    weighted_sum,
)
from tile_ops_kernels.engram_math import STREAMS, norm_factor, similarity
from tile_ops_kernels.sizes import ceil_div, round_up

MIN_SLOTS = 3
# Below this a step is too short for its fixed cost, and a pair of cores does better.
MIN_TILE_ALONE = 512
# A register holds one of these for each row of 16 tokens. One set is in use while the next arrives.
DOT, GATE, RSTD_X, RSTD_K = SAVED = range(4)
SAVED_SETS = 2
TOKENS_PER_SET = LANES // STREAMS
GRAD_GATE, GRAD_DOT, MINUS_NORM_X, MINUS_NORM_K = FACTORS = range(4)


@dataclass(frozen=True)
class Plan:
    hidden: int
    team: int
    tile: int
    slots: int = MIN_SLOTS

    @property
    def streams(self) -> int:
        return STREAMS // self.team

    @property
    def tiles(self) -> int:
        return ceil_div(self.hidden, self.tile)

    @property
    def grad_slots(self) -> int:
        """A tile of `grad_out` stays from its load until `grad_x` has left in its place."""
        return self.tiles + self.slots

    @property
    def buffer_bytes(self) -> int:
        inputs = 2 * self.streams + 1 + (STREAMS - self.streams)
        bf16_tiles = self.grad_slots * self.streams + self.slots * inputs
        registers = SAVED_SETS * len(SAVED) + len(FACTORS) + self.streams
        return 2 * 4 * self.streams * self.hidden + 2 * bf16_tiles * self.tile + registers * REGISTER_BYTES


def choose_plan(hidden: int) -> Plan:
    """The smallest team, then the fewest tiles, as even as whole lines allow, then the most slots."""
    counts = range(1, ceil_div(hidden, LINE_ELEMENTS) + 1)
    widths = sorted({min(hidden, round_up(ceil_div(hidden, count), LINE_ELEMENTS)) for count in counts}, reverse=True)
    shapes = [(1, width) for width in widths if width >= min(hidden, MIN_TILE_ALONE)]
    shapes += [(2, width) for width in widths]
    plans = [Plan(hidden, *shape, slots) for shape in shapes for slots in range(FLAGS, MIN_SLOTS - 1, -1)]
    return next((plan for plan in plans if plan.buffer_bytes <= BUFFER_BYTES), plans[-1])


def max_partials(hidden: int, cores: int) -> int:
    team = choose_plan(hidden).team
    if cores < team:
        raise ValueError(
            f"engram_gate_bwd needs {team} vector cores at a hidden size of {hidden}, but may use {cores}; "
            "raise TILE_OPS_NUM_VECTOR_CORES"
        )
    return cores // team


def engram_gate_bwd(hidden: int) -> Any:
    num_tokens = T.dynamic("num_tokens", "int64")
    num_partials = T.dynamic("num_partials", "int64")
    plan = choose_plan(hidden)
    ring, ahead = InPlaceRing(plan.slots), plan.slots - 1
    # For `grad_out` and `v`, which both cores of a pair read.
    shared = KEEP_IN_L2 if plan.team > 1 else PASS_L2

    @T.prim_func
    def engram_gate_bwd(
        grad_out: T.Tensor((num_tokens, STREAMS, hidden), "bfloat16"),
        hidden_states: T.Tensor((num_tokens, STREAMS, hidden), "bfloat16"),
        kv: T.Tensor((num_tokens, (STREAMS + 1) * hidden), "bfloat16"),
        weight_fused: T.Tensor((STREAMS, hidden), "float32"),
        dot: T.Tensor((num_tokens, STREAMS), "float32"),
        gate_score: T.Tensor((num_tokens, STREAMS), "float32"),
        rstd_x: T.Tensor((num_tokens, STREAMS), "float32"),
        rstd_k: T.Tensor((num_tokens, STREAMS), "float32"),
        grad_hidden_states: T.Tensor((num_tokens, STREAMS, hidden), "bfloat16"),
        grad_kv: T.Tensor((num_tokens, (STREAMS + 1) * hidden), "bfloat16"),
        grad_w_partial: T.Tensor((num_partials, STREAMS, hidden), "float32"),
        clamp_value: T.float32,
    ) -> None:
        with on_cores(num_partials * plan.team) as core:
            partial, member = core // plan.team, T.cast(core, "int32") % plan.team
            chip = OnCore(plan, member, clamp_value)
            kv_rows = T.reshape(kv, (num_tokens, STREAMS + 1, hidden))
            grad_kv_rows = T.reshape(grad_kv, (num_tokens, STREAMS + 1, hidden))
            own = slice(member * plan.streams, (member + 1) * plan.streams)
            partners = slice((1 - member) * plan.streams, (2 - member) * plan.streams)
            first_token, tokens = share(num_tokens, num_partials, partial)
            steps = (tokens + 1) * plan.tiles
            with vector_code():
                chip.clear_sums()
            with ring.in_use():
                for turn in T.serial(steps + ahead):
                    if turn < steps:
                        coming = Step(plan, member, turn)
                        token, tile, width = first_token + coming.token, coming.columns, coming.width
                        with ring.turn_of(COPY_IN, turn) as slot:
                            if coming.token < tokens:
                                T.copy(
                                    grad_out[token, own, tile],
                                    chip.grad_out[coming.first_slot, :, :width],
                                    l2_cache_ctrl=shared,
                                )
                                T.copy(kv_rows[token, STREAMS, tile], chip.v[slot, :width], l2_cache_ctrl=shared)
                                if plan.team > 1 and coming.yields_grad_v:
                                    T.copy(grad_out[token, partners, tile], chip.partner_grad_out[slot, :, :width])
                                if turn % (TOKENS_PER_SET * plan.tiles) == 0:
                                    rows = STREAMS * T.min(TOKENS_PER_SET, tokens - coming.token)
                                    for name, saved in enumerate((dot, gate_score, rstd_x, rstd_k)):
                                        flat = T.reshape(saved, (num_tokens * STREAMS,))
                                        T.copy(
                                            flat[token * STREAMS : token * STREAMS + rows],
                                            chip.saved[coming.saved_set, name, :rows],
                                        )
                            if coming.token == 0:
                                T.copy(weight_fused[own, tile], chip.weight[:, tile])
                            else:
                                read_once(hidden_states[token - 1, own, tile], chip.x[slot, :, :width])
                                read_once(kv_rows[token - 1, own, tile], chip.k[slot, :, :width])
                    if turn >= ahead:
                        step = Step(plan, member, turn - ahead)
                        token, tile, width = first_token + step.token, step.columns, step.width
                        with ring.turn_of(VECTOR, step.index):
                            if step.token > 0:
                                with vector_code():
                                    chip.second_visit(step)
                            if step.token < tokens:
                                if step.yields_grad_v:
                                    with vector_code():
                                        chip.first_visit(step, with_grad_v=True)
                                else:
                                    with vector_code():
                                        chip.first_visit(step, with_grad_v=False)
                                if step.index % plan.tiles == plan.tiles - 1:
                                    with vector_code():
                                        chip.compute_factors(step)
                        with ring.turn_of(COPY_OUT, step.index) as slot:
                            if step.token > 0:
                                T.copy(
                                    chip.grad_out[step.second_slot, :, :width], grad_hidden_states[token - 1, own, tile]
                                )
                                T.copy(chip.k[slot, :, :width], grad_kv_rows[token - 1, own, tile])
                            if step.token == tokens:
                                T.copy(
                                    chip.grad_w[:, tile], grad_w_partial[partial, own, tile], l2_cache_ctrl=KEEP_IN_L2
                                )
                            elif step.yields_grad_v:
                                T.copy(chip.x[slot, 0, :width], grad_kv_rows[token, STREAMS, tile])

    return engram_gate_bwd


class Step:
    """Where a step's tiles lie. `token` gets its first visit, and is counted from the team's first."""

    def __init__(self, plan: Plan, member: Any, index: Any) -> None:
        self.index = index
        self.token = token = index // plan.tiles
        self.columns, self.width = Pieces(plan.hidden, plan.tile).at(index % plan.tiles)
        self.start, self.held_width = held_index(self.columns.start), held_index(self.width)
        self.slot = held_index(index % plan.slots)
        self.first_slot = held_index(index % plan.grad_slots)
        self.second_slot = held_index((index + plan.grad_slots - plan.tiles) % plan.grad_slots)
        self.saved_set = held_index(token // TOKENS_PER_SET % SAVED_SETS)
        self.first_lane = held_index(token % TOKENS_PER_SET * STREAMS)
        self.second_lane = held_index((token + TOKENS_PER_SET - 1) % TOKENS_PER_SET * STREAMS)
        self.yields_grad_v = plan.team == 1 or index % plan.team == member


class OnCore:
    """A core's buffers, and the vector code that works on them."""

    def __init__(self, plan: Plan, member: Any, clamp_value: Any) -> None:
        self.plan, self.clamp_value = plan, clamp_value
        self.own_stream, self.partner_stream = (
            held_index(member * plan.streams),
            held_index((1 - member) * plan.streams),
        )
        tiles = (plan.streams, plan.tile)
        self.weight, self.grad_w = (T.alloc_shared((plan.streams, plan.hidden), "float32") for _ in range(2))
        self.grad_out = T.alloc_shared((plan.grad_slots, *tiles), "bfloat16")
        self.x, self.k = (T.alloc_shared((plan.slots, *tiles), "bfloat16") for _ in range(2))
        self.v = T.alloc_shared((plan.slots, plan.tile), "bfloat16")
        if plan.team > 1:
            self.partner_grad_out = T.alloc_shared((plan.slots, *tiles), "bfloat16")
        self.saved = T.alloc_shared((SAVED_SETS, len(SAVED), LANES), "float32")
        self.factors = T.alloc_shared((len(FACTORS), LANES), "float32")
        self.grad_gate_lanes = T.alloc_shared((plan.streams, LANES), "float32")

    def clear_sums(self) -> None:
        zero = full(0.0)
        for row in loop(self.plan.streams):
            store(self.grad_gate_lanes[row, 0], zero)
            for column in columns(self.plan.hidden):
                store(self.grad_w[row, column], zero)

    def first_visit(self, step: Step, with_grad_v: bool) -> None:
        rows = range(self.plan.streams)
        partner_rows = range(STREAMS - self.plan.streams)
        sums = [Accumulator(load(self.grad_gate_lanes[row, 0])) for row in rows]
        streams = [self.own_stream + row for row in rows] + [self.partner_stream + row for row in partner_rows]
        gates = [load_one(self.saved[step.saved_set, GATE, step.first_lane + each]) for each in streams if with_grad_v]
        for column in columns(step.held_width):
            value = load(self.v[step.slot, column])
            grads = [load(self.grad_out[step.first_slot, row, column]) for row in rows]
            for running, grad in zip(sums, grads, strict=True):
                running.add_product(grad, value)
            if with_grad_v:
                grads += [load(self.partner_grad_out[step.slot, row, column]) for row in partner_rows]
                store(self.x[step.slot, 0, column], weighted_sum(gates, grads))
        for row, running in enumerate(sums):
            store(self.grad_gate_lanes[row, 0], running.value())

    def compute_factors(self, step: Step) -> None:
        """Finish the token's sums. Only the lanes of its own rows mean anything."""
        hidden, zero = self.plan.hidden, full(0.0)
        for row in range(self.plan.streams):
            lane = step.first_lane + self.own_stream + row
            store_one(self.factors[GRAD_GATE, lane], load(self.grad_gate_lanes[row, 0]).sum())
        await_memory()
        for row in range(self.plan.streams):
            store(self.grad_gate_lanes[row, 0], zero)
        dot, gate, rstd_x, rstd_k = (load(self.saved[step.saved_set, name, 0]) for name in SAVED)
        z = similarity(dot, rstd_x, rstd_k, hidden)
        grad_z = load(self.factors[GRAD_GATE, 0]) * gate_slope(z, gate, self.clamp_value)
        store(self.factors[GRAD_DOT, 0], similarity(grad_z, rstd_x, rstd_k, hidden))
        store(self.factors[MINUS_NORM_X, 0], -norm_factor(grad_z, z, rstd_x, hidden))
        store(self.factors[MINUS_NORM_K, 0], -norm_factor(grad_z, z, rstd_k, hidden))

    def second_visit(self, step: Step) -> None:
        for row in loop(self.plan.streams):
            lane = step.second_lane + self.own_stream + row
            grad_dot, minus_norm_x, minus_norm_k = (
                load_one(self.factors[name, lane]) for name in (GRAD_DOT, MINUS_NORM_X, MINUS_NORM_K)
            )
            for column in columns(step.held_width):
                x, k = load(self.x[step.slot, row, column]), load(self.k[step.slot, row, column])
                scaled_weight = grad_dot * load(self.weight[row, step.start + column])
                grad = load(self.grad_out[step.second_slot, row, column])
                grad_x = grad.plus_product(scaled_weight, k).plus_product(minus_norm_x, x)
                store(self.grad_out[step.second_slot, row, column], grad_x)
                store(self.k[step.slot, row, column], (scaled_weight * x).plus_product(minus_norm_k, k))
                grad_w = self.grad_w[row, step.start + column]
                store(grad_w, load(grad_w).plus_product(grad_dot, x * k))
