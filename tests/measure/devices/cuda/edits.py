"""Small Triton functions, each as it is before and after an ordinary edit. All give `2 * x`."""

import functools
import itertools

import torch
import triton
import triton.language as tl

# About 200 us on a few of the card's cores, so that two such kernels can run side by side.
STEPS = 100_000
BLOCK = 128


@triton.jit
def _scale(source, target, factor, one, steps, BLOCK: tl.constexpr, DEPENDENT: tl.constexpr):
    if DEPENDENT:
        tl.extra.cuda.gdc_launch_dependents()
    for _ in range(steps):
        factor = factor * one
    if DEPENDENT:
        tl.extra.cuda.gdc_wait()
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + at, tl.load(source + at) * factor)


def scale(source, target, factor=2.0, steps=STEPS, dependent=False):
    _scale[(source.numel() // BLOCK,)](source, target, factor, 1.0, steps, BLOCK, dependent, launch_pdl=dependent)
    return target


def halves(x, overlapped, waits=True):
    side = torch.cuda.Stream()

    def call():
        out, main = torch.empty_like(x), torch.cuda.current_stream()
        if overlapped and waits:
            side.wait_stream(main)
        scale(x[:4], out[:4])
        with torch.cuda.stream(side if overlapped else main):
            scale(x[4:], out[4:])
        main.wait_stream(side)
        return out

    return call


def chain(x, steps=STEPS // 2, dependent=False, between=lambda out: None):
    def call():
        out = x
        for factor in 1.0, 1.0, 1.0, 2.0:
            between(out)
            out = scale(out, torch.empty_like(x), factor, steps, dependent)
        return out

    return call


def graph(x):
    call, captured = chain(x), torch.cuda.CUDAGraph()
    call()
    with torch.cuda.graph(captured):
        out = call()
    return lambda: captured.replay() or out


def now_and_then(x):
    calls = itertools.count()
    return lambda: scale(x, torch.empty_like(x)) * 1 if next(calls) % 8 == 0 else scale(x, torch.empty_like(x))


def plain(x):
    return lambda: scale(x, torch.empty_like(x))


def accumulating(x):
    total = torch.zeros_like(x)
    return lambda: total.add_(x, alpha=2).clone()


def one_row_unwritten(x):
    def call():
        out = torch.empty_like(x)
        scale(x[1:], out[1:])
        return out

    # The allocator will hand this block out again.
    scale(x, torch.empty_like(x))
    return call


def overwriting(x):
    return lambda: scale(x, x)


# By name: the function before the edit, and after it. Each takes `x` and gives the call.
EDITS = {
    "in_turn": (lambda x: halves(x, True), lambda x: halves(x, False)),
    "overlapped": (lambda x: halves(x, False), lambda x: halves(x, True)),
    "in_turn_after_a_stream_that_did_not_wait": (lambda x: halves(x, True, waits=False), lambda x: halves(x, False)),
    "dependent_launch": (chain, lambda x: chain(x, dependent=True)),
    "item": (lambda x: chain(x, 1000), lambda x: chain(x, 1000, between=lambda out: out[0, 0].item())),
    "graph": (graph, graph),
    "now_and_then": (now_and_then, now_and_then),
    "accumulating": (plain, accumulating),
    "replayed": (plain, lambda x: functools.cache(plain(x))),
    "one_row_unwritten": (plain, one_row_unwritten),
    "overwriting": (plain, overwriting),
    "loosened": (plain, lambda x: lambda: scale(x, torch.empty_like(x), 2.02)),
}
