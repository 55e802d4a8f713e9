"""WKV on the CPU. The backward stores the state and its gradient at each segment, and then fills in between them."""

from typing import Any

from tile_ops_kernels.cpu.rwkv6.key_gradients import key_gradients
from tile_ops_kernels.cpu.rwkv6.sweep import OUTPUT, REVERSE, SEGMENT, STATES, sweep
from tile_ops_kernels.rwkv6_plan import Call, Plan, Spec
from tile_ops_kernels.sizes import ceil_div

KEY_GRADIENTS = "key_gradients"


def rwkv6(kernel: str, dtype: str, u_dtype: str, heads: int, head_size: int) -> Any:
    if kernel == KEY_GRADIENTS:
        return key_gradients(dtype, u_dtype, heads, head_size)
    return sweep(dtype, u_dtype, heads, head_size, kernel)


def plan_forward(call: Call, cores: int) -> Plan:
    launch = call.launch(OUTPUT, "r k v w", "u initial_state state_map", "output final_state no_checkpoints")
    return call.forward_plan([launch], no_checkpoints=_checkpoints(call, 0))


def plan_backward(call: Call, cores: int) -> Plan:
    segments, channels = ceil_div(call.length, SEGMENT), call.heads * call.head_size
    launches = [
        call.launch(STATES, "r k v w", "u initial_state state_map", "no_output no_states states"),
        call.launch(REVERSE, "k r grad_out w", "u grad_state no_map", "grad_v grad_start state_grads"),
        call.launch(KEY_GRADIENTS, "grad_out r k v w", "u states state_grads", "grad_r grad_k grad_w grad_u_partial"),
    ]
    return call.backward_plan(
        launches,
        states=_checkpoints(call, segments),
        state_grads=_checkpoints(call, segments),
        grad_u_partial=Spec((call.batch, segments, channels), "float32"),
        no_output=Spec((0, call.length, channels), call.dtype),
        no_states=call.states(False),
    )


def _checkpoints(call: Call, segments: int) -> Spec:
    return Spec((call.batch, segments, call.heads, call.head_size, call.head_size), "float32")
