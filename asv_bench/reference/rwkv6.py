"""The RWKV-6 WKV recurrence in fp64. For each head, with `decay = exp(-exp(w))`:

    output[t] = r[t] @ (state + outer(u * k[t], v[t]));  state = decay[t] * state + outer(k[t], v[t])

The state is written out once for each chunk of tokens, since a loop over 8,001 tokens takes seconds on any device.
Decays are only ever multiplied, so nothing overflows or cancels.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from .precision import exact

CHUNK = 16
# Autograd keeps some forty numbers for each element of `r`, so it takes this many elements at a time.
PIECE_ELEMENTS = {"cpu": 2**18, "cuda": 2**25}


def wkv(
    r: Tensor,
    k: Tensor,
    v: Tensor,
    w: Tensor,
    u: Tensor,
    head_size: int = 64,
    *,
    initial_state: Tensor | None = None,
    state_map: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Return the output and the final states."""
    state = _starting_states(exact(r[:, :0]), head_size, initial_state, state_map)
    if not state.is_cpu or r.numel() <= PIECE_ELEMENTS["cpu"]:
        return _by_chunks(r, k, v, w, u, state)
    # A host is quick only within its caches, and a whole batch would take a hundred gigabytes.
    sequences = max(1, PIECE_ELEMENTS["cpu"] // (max(CHUNK, r.shape[1]) * r.shape[2]))
    outputs, final_states = [], []
    for *by_token, running in zip(*(torch.split(tensor, sequences) for tensor in (r, k, v, w, state)), strict=True):
        parts = []
        for piece_r, piece_k, piece_v, piece_w in zip(*map(_pieces, by_token), strict=True):
            part, running = _by_chunks(piece_r, piece_k, piece_v, piece_w, u, running)
            parts.append(part)
        outputs.append(torch.cat(parts, 1))
        final_states.append(running)
    return torch.cat(outputs), torch.cat(final_states)


def _by_chunks(r: Tensor, k: Tensor, v: Tensor, w: Tensor, u: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
    r, k, v, w, u = (exact(tensor) for tensor in (r, k, v, w, u))
    head_size = state.shape[-1]
    (batch, length, _), heads = r.shape, state.shape[1]
    chunks = -(-length // CHUNK)
    # By token of the chunk, chunk, sequence and head. A token of padding adds nothing and keeps the whole state.
    r, k, v, decay = (
        pad(tensor, (0, 0, 0, chunks * CHUNK - length), value=padding)
        .view(batch, chunks, CHUNK, heads, head_size)
        .permute(2, 1, 0, 3, 4)
        .contiguous()
        for tensor, padding in ((r, 0), (k, 0), (v, 0), (torch.exp(-torch.exp(w)), 1))
    )
    # Within every chunk at once: the earlier tokens' keys as they have decayed, and what is left of the state.
    keys, kept = k[0].new_zeros(*k[0].shape[:-1], 0, head_size), torch.ones_like(k[0])
    values, own, of_state = v.movedim(0, -2), [], []
    for token, (r_t, k_t, v_t, decay_t) in enumerate(zip(r, k, v, decay, strict=True)):
        scores = (r_t[..., None, :] * keys).sum(-1, keepdim=True)
        bonus = (r_t * u.view(heads, head_size) * k_t).sum(-1, keepdim=True)
        own.append((scores * values[..., :token, :]).sum(-2) + bonus * v_t)
        of_state.append(r_t * kept)
        keys = torch.cat([keys * decay_t[..., None, :], k_t[..., None, :]], -2)
        kept = kept * decay_t
    states = [state]
    for added, kept_of_state in zip(keys.mT @ values, kept[..., None], strict=True):
        states.append(torch.addcmul(added, kept_of_state, states[-1]))
    output = torch.stack(own, -2) + torch.stack(of_state, -2) @ torch.stack(states)[:-1]
    return output.permute(1, 0, 3, 2, 4).flatten(1, 2).flatten(2)[:, :length], states[-1]


def wkv_bwd(
    grad_out: Tensor,
    r: Tensor,
    k: Tensor,
    v: Tensor,
    w: Tensor,
    u: Tensor,
    head_size: int = 64,
    *,
    initial_state: Tensor | None = None,
    state_map: Tensor | None = None,
    grad_state: Tensor | None = None,
) -> tuple[Tensor | None, ...]:
    """Return the gradients of `r`, `k`, `v`, `w`, `u` and `initial_state`, by autograd."""
    pieces = list(zip(*(_pieces(tensor.detach()) for tensor in (r, k, v, w)), strict=True))
    u = exact(u).detach()
    initial_state = None if initial_state is None else exact(initial_state).detach().requires_grad_()
    with torch.enable_grad():
        first_state = _starting_states(pieces[0][0], head_size, initial_state, state_map)
    states = [first_state.detach()]
    for piece_r, piece_k, piece_v, piece_w in pieces[:-1]:
        states.append(wkv(piece_r, piece_k, piece_v, piece_w, u, head_size, initial_state=states[-1])[1])

    grad_state = torch.zeros_like(first_state) if grad_state is None else exact(grad_state)
    by_piece = []
    for piece, state, piece_grad in reversed(list(zip(pieces, states, _pieces(grad_out.detach()), strict=True))):
        leaves = piece_r, piece_k, piece_v, piece_w, u, state = [
            x.detach().requires_grad_() for x in (*piece, u, state)
        ]
        with torch.enable_grad():
            results = wkv(piece_r, piece_k, piece_v, piece_w, u, head_size, initial_state=state)
        *grads, grad_state = torch.autograd.grad(results, leaves, (piece_grad, grad_state), materialize_grads=True)
        by_piece.append(grads)
    *by_token, grad_u = zip(*reversed(by_piece), strict=True)
    grad_initial = None if initial_state is None else torch.autograd.grad(first_state, initial_state, grad_state)[0]
    return (*(torch.cat(grads, 1) for grads in by_token), torch.stack(grad_u).sum(0), grad_initial)


def _pieces(tensor: Tensor) -> tuple[Tensor, ...]:
    tensor = exact(tensor)
    chunk_elements = max(1, len(tensor) * CHUNK * tensor.shape[2])
    return torch.split(tensor, CHUNK * max(1, PIECE_ELEMENTS[tensor.device.type] // chunk_elements), 1)


def _starting_states(r: Tensor, head_size: int, initial_state: Tensor | None, state_map: Tensor | None) -> Tensor:
    shape = (r.shape[0], r.shape[2] // head_size, head_size, head_size)
    if initial_state is None:
        return r.new_zeros(shape)
    states = exact(initial_state if initial_state.ndim == 4 else initial_state[None])
    return states.expand(shape) if state_map is None else states[state_map.to(states.device)]
