"""Measures of how each item's activation and prediction moved between two checkpoints.

An item's *shift* is its activation after training minus its activation before. Unlike CKA, these
measures need both models to have the same width.
"""

import torch
from torch import Tensor

DIRECTIONS = 3


def cosines(before: Tensor, after: Tensor) -> Tensor:
    before, after = before.double(), after.double()
    return ((before * after).sum(1) / (before.norm(dim=1) * after.norm(dim=1))).clamp(-1, 1)


def relative_shifts(before: Tensor, after: Tensor) -> Tensor:
    return (after.double() - before.double()).norm(dim=1) / before.double().norm(dim=1)


def leading_share_of(shifts: Tensor, keep: Tensor) -> Tensor:
    """For each replicate, the share of the squared shift that lies along its leading direction.

    Shifts are not centred: a move that all items share is the likeliest thing training adds.
    """
    gram = shifts.double() @ shifts.double().T
    energies = torch.linalg.eigvalsh(gram * keep[:, None] * keep[..., None])
    return energies[:, -1] / energies.sum(1)


def leading_directions(shifts: Tensor) -> tuple[Tensor, Tensor]:
    """The first singular vectors of the shifts, and the share of the squared shift along each.

    The vectors have shape [DIRECTIONS, d_model] and length 1, and point along the mean shift.
    """
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        _, sizes, basis = torch.svd_lowrank(shifts, q=min(16, *shifts.shape), niter=4)
    sizes, directions = sizes[:DIRECTIONS], basis.T[:DIRECTIONS]
    signs = torch.where(directions @ shifts.mean(0) < 0, -1, 1) * (sizes > 0)
    return directions * signs[:, None], sizes.square() / shifts.square().sum()


def kl_divergence(logits: Tensor, reference: Tensor) -> Tensor:
    """KL(logits || reference) of each row, in nats. A token of probability 0 adds nothing."""
    log_p, log_q = logits.float().log_softmax(-1), reference.float().log_softmax(-1)
    terms = (log_p - log_q).mul_(log_p.exp()).masked_fill_(log_p.isneginf(), 0)
    return terms.sum(-1).clamp(min=0)


def mean_of(values: Tensor, keep: Tensor) -> Tensor:
    """The mean of `values` over the rows that each replicate keeps."""
    return keep.double() @ values.double() / keep.sum(1)
