"""Multiplies small integers with Triton, which is exact on any GPU. PyTorch only copies."""

import torch
import triton
import triton.language as tl

SIDE = 32


@triton.jit
def product(left, right, out, side: tl.constexpr):
    places = tl.arange(0, side)[:, None] * side + tl.arange(0, side)[None, :]
    tl.store(out + places, tl.dot(tl.load(left + places), tl.load(right + places)))


torch.manual_seed(0)
left, right = torch.randint(-8, 8, (2, SIDE, SIDE)).float()
out = torch.empty(SIDE, SIDE, device="cuda")
product[(1,)](left.cuda(), right.cuda(), out, SIDE)
print("capability", *torch.cuda.get_device_capability())
print("exact", torch.equal(out.cpu(), left @ right))
