"""Joins, permutations, products, masks and indices, as models spell them.

Each takes the module that `module_of` makes, and a tensor of shape [batch, *SAMPLE].
"""

import math

import torch
import torch.nn.functional as F
from torch import nn

from tests.python.modules import Lambda

SAMPLE = (4, 6, 8)


def joins(m, x):
    first, second = x.chunk(2, 1)
    a, b, c = x.split([1, 5, 0], 2)
    return (
        torch.cat([second, first.relu(), first], 1),
        torch.cat([b, c, a, x.new_ones(len(x), 4, 2, 8)], -2),
        torch.stack(x.unbind(1)[::-1], -1) + torch.stack([x, -x]).amax(0).movedim(1, -1),
        torch.cat([x.flatten(1)[:, i : i + 1] for i in reversed(range(130))], 1),
        x.roll((1, -3), (1, 3)) + x.flip(1),
    )


def slices(m, x):
    return x[:, 1::2, -4:, 3] * x.narrow(1, 1, 2)[:, :, :4, -1], x.select(-1, -2).exp()


def permutations(m, x):
    y = x.movedim(0, 2).flatten(1, 2).relu().unflatten(1, (6, -1)).permute(2, 0, 1, 3)
    return (
        y.mT @ m.w.t()[:6],
        F.pixel_unshuffle(x, 2) * 2,
        F.pixel_shuffle(x, 2),
        F.channel_shuffle(x, 2),
    )


def repeats(m, x):
    token = m.w[:1].view(1, 1, 1, 8)
    return (
        x.repeat(1, 2, 1, 3),
        x.repeat_interleave(2, 1) + x[:, :1].expand(-1, 8, -1, -1),
        torch.cat([token.expand(len(x), 4, -1, -1), x, token.repeat(len(x), 4, 2, 1)], 2),
    )


def pads(m, x):
    modes = ("reflect", "replicate", "circular")
    return (
        F.pad(x, (1, -2, 0, 3), value=-1.5),
        sum(F.pad(x, (2, 1, 0, 3), mode) * 2**i for i, mode in enumerate(modes)),
        m.reflecting(x),
    )


def resampling(m, x):
    return (
        F.interpolate(x, scale_factor=2.0) + F.interpolate(x, (12, 16), mode="nearest-exact") * 2,
        F.interpolate(x, scale_factor=(1.7, 0.6), mode="bilinear"),
        F.interpolate(x, (5, 11), mode="bilinear", align_corners=True),
        F.interpolate(x[:, 0], 5, mode="linear"),
    )


def products(m, x):
    rows, stack = x.reshape(-1, 8), x.flatten(0, 1)
    return (
        torch.addmm(m.w[0], rows, m.w, beta=0.5, alpha=2) + rows.mm(m.w) + (rows @ m.w[1])[:, None],
        torch.baddbmm(m.w[:6, :6], stack, stack.mT, alpha=0.1) + stack.bmm(stack.mT),
        F.linear(x, m.w[2:5], m.w[0, :3]),
    )


def einsums(m, x):
    return (
        torch.einsum("bhid,bhjd->bhij", x, x.tanh()),
        torch.einsum("oc,bchw->bohw", m.w[:, :4], x),
        torch.einsum("...d, ...d", x, x),
        torch.einsum("bchw,bdhw->bdc", x, x[:, 1:]),
    )


def attention(m, x):
    attend, shared = F.scaled_dot_product_attention, x[:, :2].sin()
    padding = x[:, :1, :1, :6] > -1
    return (
        attend(x, x, x, is_causal=True) + attend(x, x.cos(), x, m.w[:6, :6], scale=0.2),
        attend(x, shared, shared, padding | torch.eye(6, dtype=torch.bool), enable_gqa=True),
        attend(x, shared.repeat_interleave(2, 1), shared.repeat_interleave(2, 1))
        + attend(x, m.w.expand(4, -1, -1), m.w.expand(4, -1, -1)),
    )


def multi_head_attention(m, x):
    y, memory = x[:, 0].contiguous(), x[:, 1, :5].contiguous()
    padding = (memory[..., 0] > 0) & (torch.arange(5) > 0)
    mixed, weights = m.attention(y, memory, memory, key_padding_mask=padding)
    return m.attention(y, y, y, need_weights=False)[0] + mixed, weights * 2, m.encoder(y) * 2


def masks(m, x):
    high, low = x > 0.5, x.le(m.w[0])
    return (
        x.masked_fill(high & ~low, -math.inf).exp() + x.masked_fill(high ^ low, m.w[0, 0]),
        torch.where(high, x, m.w[0]) + torch.where(low, 2, x) + torch.where(high | low, 1.0, -3.0),
        (1.0 - high.float()) * low + (high + low) + high.sum(1, keepdim=True),
        torch.logical_or(high, x.eq(0)).all(1) != low.any(1),
        (x * 3).long() ** 3 * 2 - high.square(),
        torch.stack([torch.where(high, low, True), torch.where(low, False, True)], 1),
    )


def indices(m, x):
    ids = (x[:, 0].abs() * 3).clamp(max=7).long()
    rows, columns = torch.arange(len(x))[:, None, None], torch.arange(1, 8, 2)
    return (
        F.embedding(ids, m.w) + m.w[ids - 4],
        x[..., columns] + x.index_select(3, torch.tensor([7, 0, 1, 1])),
        x[rows, :, torch.arange(2)[:, None], columns] * 2,
    )


def norms(m, x):
    return (
        F.normalize(x, dim=1) + F.normalize(x, 1, -1) + x.norm(dim=2, keepdim=True),
        F.rms_norm(x, [8], m.w[0], 1e-3) + F.rms_norm(x * 1e-4, [6, 8]),
        x.var(1) + x.std(1, correction=0),
        m.normed(x) + m.hooked(x),
        F.prelu(x, m.w[0, :4]) + F.selu(x) + x.erf() + torch.addcmul(x, x, x, value=2),
        F.glu(x),
    )


def constants(m, x):
    batch, _, height, width = x.shape
    regions = x.new_zeros(height, width)
    regions[:2] = 1
    regions[:, -3:] += 2
    table = torch.arange(width).expand(batch, 4, height, -1) / 3
    kinds = torch.zeros(batch, 1, height, dtype=torch.long)
    return (
        x * regions + table.sin() + F.embedding(kinds, m.w) + m.w.cumsum(0)[2] + torch.ones_like(x)
    )


SPELLINGS = (
    *(joins, slices, permutations, repeats, pads, resampling, products, einsums, attention),
    *(multi_head_attention, masks, indices, norms, constants),
)


def module_of(forward):
    return Lambda(
        forward,
        w=nn.Parameter(torch.randn(8, 8)),
        reflecting=nn.Conv2d(4, 3, 3, padding=1, padding_mode="reflect"),
        attention=nn.MultiheadAttention(8, 2, batch_first=True),
        encoder=nn.TransformerEncoderLayer(8, 2, 12, batch_first=True),
        normed=nn.utils.parametrizations.weight_norm(nn.Linear(8, 8)),
        hooked=nn.utils.weight_norm(nn.Conv2d(4, 4, 1)),
    )
