"""The gradients of `r`, `k`, `w` and `u`: one block for each head, shaped for threads as in the sweep.

Keys do not mix, so one key's row of the state is kept for every token, and then met by its gradient on the way back.
"""

from typing import Any

import tilelang.cpu.language as T

from tile_ops_kernels.cpu.dtypes import from_float, storage_of, to_float
from tile_ops_kernels.cpu.exponential import exponentiate
from tile_ops_kernels.cpu.rwkv6.sweep import SEGMENT, clear_all
from tile_ops_kernels.rwkv6_plan import output_dtype

R, K, W = GRADIENTS = range(3)


def key_gradients(dtype: str, u_dtype: str, heads: int, head_size: int) -> Any:
    batch, length, segments = (T.dynamic(name, "int64") for name in ("batch", "length", "segments"))
    channels = heads * head_size
    dy_dtype = output_dtype(dtype)

    @T.prim_func
    def rwkv6_wkv_bwd(
        grad_out: T.Tensor((batch, length, channels), storage_of(dy_dtype)),
        r: T.Tensor((batch, length, channels), storage_of(dtype)),
        k: T.Tensor((batch, length, channels), storage_of(dtype)),
        v: T.Tensor((batch, length, channels), storage_of(dtype)),
        w: T.Tensor((batch, length, channels), storage_of(dtype)),
        u: T.Tensor((channels,), storage_of(u_dtype)),
        states: T.Tensor((batch, segments, heads, head_size, head_size), "float32"),
        state_grads: T.Tensor((batch, segments, heads, head_size, head_size), "float32"),
        grad_r: T.Tensor((batch, length, channels), storage_of(dtype)),
        grad_k: T.Tensor((batch, length, channels), storage_of(dtype)),
        grad_w: T.Tensor((batch, length, channels), storage_of(dtype)),
        grad_u_partial: T.Tensor((batch, segments, channels), "float32"),
    ) -> None:
        with T.Kernel(heads) as head:
            own_r, own_k, own_v, own_dy, decay, slope = (
                T.alloc_local((SEGMENT, head_size), "float32") for _ in range(6)
            )
            history = T.alloc_local((SEGMENT, head_size), "float32")
            gradients = T.alloc_local((len(GRADIENTS), SEGMENT, head_size), "float32")
            row = T.alloc_local((head_size,), "float32")
            sums = T.alloc_local((len(GRADIENTS),), "float32")
            v_dy = T.alloc_local((1,), "float32")
            done = T.alloc_local((1,), "int64")
            clear_all(own_r, own_k, own_v, own_dy, decay, slope, history, gradients, row, sums, v_dy, done)

            while done[0] < batch * segments:
                sequence, segment = done[0] // segments, done[0] % segments
                first, first_token = head * head_size, segment * SEGMENT
                tokens = T.min(length - first_token, SEGMENT)

                for t in T.serial(tokens):
                    for i in T.serial(head_size):
                        at = (sequence, first_token + t, first + i)
                        own_r[t, i] = to_float(r[at], dtype)
                        own_k[t, i] = to_float(k[at], dtype)
                        own_v[t, i] = to_float(v[at], dtype)
                        own_dy[t, i] = to_float(grad_out[at], dy_dtype)
                        row[i] = to_float(w[at], dtype)
                    exponentiate(row)
                    for i in T.serial(head_size):
                        row[i] = -row[i]
                        slope[t, i] = row[i]
                    exponentiate(row)
                    for i in T.serial(head_size):
                        decay[t, i] = row[i]
                        slope[t, i] *= row[i]

                for key in T.serial(head_size):
                    for value in T.serial(head_size):
                        row[value] = states[sequence, segment, head, key, value]
                    for t in T.serial(tokens):
                        for value in T.serial(head_size):
                            history[t, value] = row[value]
                            row[value] = decay[t, key] * row[value] + own_k[t, key] * own_v[t, value]
                    for value in T.serial(head_size):
                        row[value] = state_grads[sequence, segment, head, key, value]
                    for step in T.serial(tokens):
                        back = tokens - 1 - step
                        T.clear(sums)
                        for value in T.serial(head_size):
                            sums[R] += history[back, value] * own_dy[back, value]
                            sums[K] += row[value] * own_v[back, value]
                            sums[W] += row[value] * history[back, value]
                            row[value] = decay[back, key] * row[value] + own_r[back, key] * own_dy[back, value]
                        for i in T.unroll(len(GRADIENTS)):
                            gradients[i, back, key] = sums[i]

                T.clear(row)
                for t in T.serial(tokens):
                    v_dy[0] = 0.0
                    for value in T.serial(head_size):
                        v_dy[0] += own_v[t, value] * own_dy[t, value]
                    for key in T.serial(head_size):
                        bonus = to_float(u[first + key], u_dtype) * v_dy[0]
                        gradients[R, t, key] += bonus * own_k[t, key]
                        gradients[K, t, key] += bonus * own_r[t, key]
                        gradients[W, t, key] *= slope[t, key]
                        row[key] += v_dy[0] * own_r[t, key] * own_k[t, key]
                    for key in T.serial(head_size):
                        at = (sequence, first_token + t, first + key)
                        grad_r[at] = from_float(gradients[R, t, key], dtype)
                        grad_k[at] = from_float(gradients[K, t, key], dtype)
                        grad_w[at] = from_float(gradients[W, t, key], dtype)
                for key in T.serial(head_size):
                    grad_u_partial[sequence, segment, first + key] = row[key]
                done[0] += 1

    return rwkv6_wkv_bwd
