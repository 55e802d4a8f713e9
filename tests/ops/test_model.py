"""A small model of all five operators, written as its author would: fp32 parameters, batches, views and autocast."""

import copy
from typing import NamedTuple

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy

import tile_ops
from asv_bench.reference import engram, rwkv6, trimul
from tests.framework.levels import grid

WORDS, WIDTH, STREAMS, PAIR_WIDTH = 32, 192, 4, 128
STEPS = 50


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.streams, self.memory = nn.Embedding(WORDS, STREAMS * WIDTH), nn.Embedding(WORDS, 5 * WIDTH)
        self.gate = tile_ops.nn.EngramGate(WIDTH)
        self.shares = nn.Linear(WIDTH, STREAMS * STREAMS)
        self.rkvw, self.wkv = nn.Linear(WIDTH, 4 * WIDTH), tile_ops.nn.Rwkv6Wkv(WIDTH)
        self.key, self.value = nn.Linear(WIDTH, 2 * WIDTH), tile_ops.nn.SparseLinear(2 * WIDTH, WIDTH)
        self.to_pairs, self.from_pairs = nn.Linear(WIDTH, 2 * PAIR_WIDTH), nn.Linear(PAIR_WIDTH, WIDTH)
        self.triangles = nn.ModuleList(tile_ops.nn.TriangleUpdate(PAIR_WIDTH, way) for way in ("outgoing", "incoming"))
        self.norm, self.head = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WORDS)

    def forward(self, words, mask):
        streams = self.gate(self.streams(words).unflatten(-1, (STREAMS, WIDTH)), self.memory(words))
        mix = self.shares(streams[..., 0, :]).unflatten(-1, (STREAMS, STREAMS)).softmax(-1)
        x = tile_ops.mhc_stream_mix(streams, mix).float().mean(-2)
        x = x + self.norm(self.wkv(*self.rkvw(x).chunk(4, -1)).float())
        x = x + self.value(self.key(x).relu().square())
        rows, columns = self.to_pairs(x).chunk(2, -1)
        pairs = rows[:, :, None] + columns[:, None]
        for triangle in self.triangles:
            pairs = pairs + triangle(pairs, mask)
        return self.head(x + self.from_pairs(pairs.mean(2)))


class Run(NamedTuple):
    losses: torch.Tensor
    first_gradients: dict


def train(model, call, batches, autocast):
    optimizer, losses = torch.optim.Adam(model.parameters(), 3e-4), []
    for words, mask in batches:
        with torch.autocast(words.device.type, torch.bfloat16, enabled=autocast):
            # To name the word before, a token needs the operators that look along the sequence.
            loss = cross_entropy(call(words, mask)[:, 1:].flatten(0, 1), words[:, :-1].flatten())
        optimizer.zero_grad()
        loss.backward()
        if not losses:
            first_gradients = {name: parameter.grad.clone() for name, parameter in model.named_parameters()}
        optimizer.step()
        losses.append(loss.item())
    return Run(torch.tensor(losses), first_gradients)


def use_plain_pytorch(patch):
    def gate(self, x, kv):
        weight = self.weight_hidden * self.weight_embed
        return engram.gate_formula(x.flatten(0, 1), kv.flatten(0, 1), weight, self.eps, self.clamp_value)[0].view_as(x)

    def wkv(self, *rkvw):
        return rwkv6.wkv(*(tensor.contiguous() for tensor in rkvw), self.u)[0].to(rkvw[0])

    def triangle(self, x, mask):
        return trimul.eager_update(x, mask, dict(self.named_parameters()), self.direction)

    patch.setattr(tile_ops, "mhc_stream_mix", lambda x, mix: mix @ x)
    patch.setattr(tile_ops.nn.EngramGate, "forward", gate)
    patch.setattr(tile_ops.nn.Rwkv6Wkv, "forward", wkv)
    patch.setattr(tile_ops.nn.SparseLinear, "forward", lambda self, k: k @ self.weight)
    patch.setattr(tile_ops.nn.TriangleUpdate, "forward", triangle)


# Inductor takes a minute to compile this model.
@grid("backend", core=[], default=["aot_eager"], full=["inductor"])
@pytest.mark.devices("cpu", "cuda")
def test_it_trains_compiled_as_it_does_eagerly_and_in_plain_pytorch(device, backend, monkeypatch):
    # The gate's gradient is ill-conditioned, so all three start from parameters that autocast does not round.
    eager = Model().bfloat16().to(device, torch.float32)
    compiled, plain = copy.deepcopy(eager), copy.deepcopy(eager)
    batches = [
        (torch.randint(WORDS, (2, 9), device=device), torch.rand(2, 9, 9, device=device) < 0.8) for _ in range(5)
    ]
    batches *= STEPS // len(batches)
    torch.compiler.reset()
    eager_run = train(eager, eager, batches, autocast=True)
    compiled_run = train(compiled, torch.compile(compiled, fullgraph=True, backend=backend), batches, autocast=True)
    use_plain_pytorch(monkeypatch)
    plain_run = train(plain, plain, batches, autocast=False)

    assert compiled_run.losses[-1] < compiled_run.losses[0] / 10
    for run, expected in ((compiled_run, eager_run), (eager_run, plain_run)):
        torch.testing.assert_close(run.losses, expected.losses, rtol=0.02, atol=0.005)
        # A loss would hide a wrong gradient in one of the many parameters.
        for name, gradient in expected.first_gradients.items():
            assert (run.first_gradients[name] - gradient).norm() < 0.05 * gradient.norm(), name
