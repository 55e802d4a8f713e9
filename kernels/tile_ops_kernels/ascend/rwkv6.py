"""The WKV forward, token by token. A core takes one head of one sequence at a time, in chunks of tokens.

A row of the state is one register, or two for the widest head. Half the registers hold a group of rows through a whole
chunk, so that a token costs three multiply-adds for each, and the state is loaded and stored once for each chunk.
"""

from typing import Any

import tilelang.ascend.language as T

from tile_ops_kernels.ascend.chip import LANES
from tile_ops_kernels.ascend.pipeline import COPY_IN, COPY_OUT, VECTOR, Ring, held, held_index, read_once, share
from tile_ops_kernels.ascend.vectors import (
    UNROLL,
    Accumulator,
    Vector,
    await_memory,
    full,
    lane_numbers,
    load,
    load_one,
    loop,
    on_cores,
    store,
    total,
    vector_code,
)
from tile_ops_kernels.rwkv6_plan import Call, Plan, output_dtype
from tile_ops_kernels.sizes import element_bytes

INPUTS, OUTPUTS = Ring(COPY_IN, VECTOR, 4), Ring(VECTOR, COPY_OUT, 2)
CHUNK_BYTES = 4 * 1024
STATE_BUFFER_BYTES = 128 * 1024
MAX_STATE_SLOTS = 4
STATE_REGISTERS = 16
R, K, V, W = OPERANDS = range(4)
# Below this rate, five terms of the series for `exp(-rate) - 1` are exact in fp32.
SERIES_LIMIT, SERIES_TERMS = 0.125, 5


def plan_forward(call: Call, cores: int) -> Plan:
    return call.forward_plan([call.launch("sweep", "r k v w", "u initial_state state_map", "output final_state")])


def plan_backward(call: Call, cores: int) -> Plan:
    raise NotImplementedError("rwkv6_wkv_bwd has no kernel for npu tensors; it has kernels for cpu, cuda")


def rwkv6(kernel: str, dtype: str, u_dtype: str, heads: int, head_size: int, *, cores: int) -> Any:
    batch, length = T.dynamic("batch", "int64"), T.dynamic("length", "int64")
    states, mapped = T.dynamic("states", "int64"), T.dynamic("mapped", "int64")
    returned = T.dynamic("returned", "int64")
    channels = heads * head_size

    @T.prim_func
    def rwkv6_wkv(
        r: T.Tensor((batch, length, channels), dtype),
        k: T.Tensor((batch, length, channels), dtype),
        v: T.Tensor((batch, length, channels), dtype),
        w: T.Tensor((batch, length, channels), dtype),
        u: T.Tensor((channels,), u_dtype),
        initial_state: T.Tensor((states, heads, head_size, head_size), "float32"),
        state_map: T.Tensor((mapped,), "int64"),
        output: T.Tensor((batch, length, channels), output_dtype(dtype)),
        final_state: T.Tensor((returned, heads, head_size, head_size), "float32"),
    ) -> None:
        with on_cores(T.min(batch * heads, cores)) as core:
            chip = OnCore(dtype, u_dtype, head_size)
            # A state is updated in place. The flags of its first and last chunk order that with its two copies.
            state_ring = Ring(COPY_IN, COPY_OUT, chip.state_slots)
            first, turns = share(batch * heads, T.min(batch * heads, cores), core)
            chunks = held(T.cast(T.truncdiv(length + chip.chunk - 1, chip.chunk), "int32"))
            start = T.alloc_var("int64")
            with INPUTS.in_use(), OUTPUTS.in_use(), state_ring.in_use():
                for turn in T.serial(turns):
                    sequence = held(T.truncdiv(first + turn, heads))
                    head = held(T.truncmod(first + turn, heads))
                    own = slice(head * head_size, (head + 1) * head_size)
                    with state_ring.filling(turn) as slot:
                        T.copy(u[own], chip.u[slot, :head_size])
                        if states > 0:
                            start = T.min(sequence, states - 1)
                            if mapped > 0:
                                start = state_map[sequence]
                            if states < batch:
                                T.copy(initial_state[start, head, :, :], chip.state[slot, :, :head_size])
                            else:
                                read_once(initial_state[start, head, :, :], chip.state[slot, :, :head_size])
                    for chunk in T.serial(chunks):
                        # This wraps around at 65,536, a multiple of both rings' slots.
                        step = held_index(turn * chunks + chunk)
                        token = T.cast(chunk, "int64") * chip.chunk
                        count = held_index(T.min(chip.chunk, length - token))
                        with INPUTS.filling(step) as slot:
                            # Through L2: a head is only part of a line, and other cores want the rest.
                            for name, operand in zip(OPERANDS, (r, k, v, w), strict=True):
                                T.copy(
                                    operand[sequence, token : token + count, own],
                                    chip.operands[slot, name, :count, :head_size],
                                )
                        with INPUTS.draining(step), OUTPUTS.filling(step):
                            if states == 0 and chunk == 0:
                                chip.clear_state(state_ring.slot(turn))
                            chip.advance(step, state_ring.slot(turn), count)
                        with OUTPUTS.draining(step) as slot:
                            T.copy(chip.output[slot, :count, :head_size], output[sequence, token : token + count, own])
                    with state_ring.draining(turn) as slot:
                        if returned > 0:
                            T.copy(chip.state[slot, :, :head_size], final_state[sequence, head, :, :])

    return rwkv6_wkv


class OnCore:
    """A core's buffers, and the vector code that works on them. A narrow head leaves half of each register unused."""

    def __init__(self, dtype: str, u_dtype: str, head_size: int) -> None:
        width = max(head_size, LANES)
        self.head_size, self.parts = head_size, range(0, width, LANES)
        self.chunk = CHUNK_BYTES // (width * element_bytes(dtype))
        self.state_slots = min(MAX_STATE_SLOTS, STATE_BUFFER_BYTES // (4 * head_size * width))
        self.state = T.alloc_shared((self.state_slots, head_size, width), "float32")
        self.u = T.alloc_shared((self.state_slots, width), u_dtype)
        self.operands = T.alloc_shared((INPUTS.slots, len(OPERANDS), self.chunk, width), dtype)
        self.output = T.alloc_shared((OUTPUTS.slots, self.chunk, width), output_dtype(dtype))
        self.r, self.k, self.change, self.sums = (T.alloc_shared((self.chunk, width), "float32") for _ in range(4))

    def clear_state(self, slot: Any) -> None:
        slot = held_index(slot)
        with vector_code():
            zero = full(0.0)
            for key in loop(self.head_size):
                for part in self.parts:
                    store(self.state[slot, key, part], zero)

    def advance(self, step: Any, state_slot: Any, tokens: Any) -> None:
        source, result, state_slot = (held_index(slot) for slot in (INPUTS.slot(step), OUTPUTS.slot(step), state_slot))
        keys = STATE_REGISTERS // len(self.parts)
        with vector_code():
            self._prepare(source, state_slot, tokens)
            for group in loop(self.head_size // keys):
                await_memory()
                self._advance_rows([group * keys + key for key in range(keys)], source, state_slot, tokens)
            await_memory()
            for token in loop(tokens):
                for part in self.parts:
                    store(self.output[result, token, part], load(self.sums[token, part]))

    def _prepare(self, source: Any, state_slot: Any, tokens: Any) -> None:
        """Widen what each row will broadcast, and start the sums with what a token adds to its own output."""
        u = {part: load(self.u[state_slot, part]) for part in self.parts}
        for token in loop(tokens):
            own_terms = []
            for part in self.parts:
                r, k, w = (load(self.operands[source, name, token, part]) for name in (R, K, W))
                store(self.r[token, part], r)
                store(self.k[token, part], k)
                store(self.change[token, part], _decay_less_one(w.exp()))
                own_terms.append(r * k * u[part])
            terms = total(own_terms)
            if self.head_size < LANES:
                terms = lane_numbers().where("lt", float(self.head_size), terms, full(0.0))
            own_weight = terms.sum().spread()
            for part in self.parts:
                store(self.sums[token, part], own_weight * load(self.operands[source, V, token, part]))

    def _advance_rows(self, keys: list[Any], source: Any, state_slot: Any, tokens: Any) -> None:
        rows = [{part: Accumulator(load(self.state[state_slot, key, part])) for part in self.parts} for key in keys]
        ways = UNROLL // len(self.parts)
        for token in loop(tokens):
            v = {part: load(self.operands[source, V, token, part]) for part in self.parts}
            sums = {
                part: [Accumulator(load(self.sums[token, part])), *(Accumulator() for _ in range(ways - 1))]
                for part in self.parts
            }
            for index, (key, row) in enumerate(zip(keys, rows, strict=True)):
                r, k, change = (load_one(buffer[token, key]) for buffer in (self.r, self.k, self.change))
                for part, state in row.items():
                    before = state.value()
                    sums[part][index % ways].add_product(r, before)
                    state.add_product(change, before).add_product(k, v[part])
            for part in self.parts:
                store(self.sums[token, part], total([running.value() for running in sums[part]]))
        for key, row in zip(keys, rows, strict=True):
            for part, state in row.items():
                store(self.state[state_slot, key, part], state.value())


def _decay_less_one(rate: Vector) -> Vector:
    """A decay near 1 has too few digits left for what it takes away, and that error would grow with each token."""
    one, series = full(1.0), rate * (-1.0 / SERIES_TERMS)
    for term in range(SERIES_TERMS - 1, 0, -1):
        series = (series + 1.0) * rate * (-1.0 / term)
    return rate.where("lt", SERIES_LIMIT, series, (-rate).exp() - one)
