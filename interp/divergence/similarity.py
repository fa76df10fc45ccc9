"""How alike two sets of representations of the same items are. Their widths may differ.

Each measure takes `keep`, a [replicate, item] mask, and gives one value for each replicate.
"""

import torch
from torch import Tensor

from interp.errors import InterpError

FEWEST_ITEMS = 4

# Below this share of their norm, what varies between rows is rounding error.
_CONSTANT = 1e-6


def cka(x: Tensor, y: Tensor, *, debiased: bool = True) -> float:
    """Linear centred kernel alignment of two [item, d] tensors; NaN if either is constant.

    With fewer items than dimensions the plain estimator is near 1 for anything, so the debiased
    one, which is near 0 for unrelated data and may dip below it, is the default.
    """
    x, y = (torch.as_tensor(side).detach().cpu() for side in (x, y))
    fewest = FEWEST_ITEMS if debiased else 2
    if x.ndim != 2 or y.ndim != 2 or len(x) != len(y) or len(x) < fewest:
        raise InterpError(
            f"cka needs two [item, d] tensors of the same {fewest} or more items, and got shapes "
            f"{tuple(x.shape)} and {tuple(y.shape)}."
        )
    if not (x.isfinite().all() and y.isfinite().all()):
        raise InterpError("cka got values that are not finite. Leave those items out.")
    keep = torch.ones(1, len(x), dtype=torch.bool)
    return float(cka_of(compact(x), compact(y), keep, debiased=debiased))


def compact(x: Tensor) -> Tensor:
    """The centred rows in fp64 and at most as many columns, with the same inner products."""
    x = x.double()
    centred = x - x.mean(0)
    if centred.norm() <= _CONSTANT * x.norm():
        return x.new_zeros(len(x), 1)
    return torch.linalg.qr(centred.T, mode="r").R.T if x.shape[1] > len(x) else centred


def cka_of(x: Tensor, y: Tensor, keep: Tensor, *, debiased: bool) -> Tensor:
    weights = keep.double()
    xy, xx, yy = (_hsic(a, b, weights, debiased) for a, b in ((x, y), (x, x), (y, y)))
    value = (xy / (xx * yy).sqrt()).clamp(-1, 1)
    return value.masked_fill(weights.sum(1) < (FEWEST_ITEMS if debiased else 2), torch.nan)


def procrustes_of(x: Tensor, y: Tensor, keep: Tensor) -> Tensor:
    """The distance left after the best rotation, with both centred and of norm 1: 0 to sqrt(2)."""
    weights = keep.double()
    counts = weights.sum(1).clamp(min=1)
    x, y = (weights[..., None] * (z - (weights @ z / counts[:, None])[:, None]) for z in (x, y))
    norms = x.norm(dim=(1, 2)) * y.norm(dim=(1, 2))
    overlap = torch.linalg.svdvals(x.mT @ y).sum(1) / norms
    return (2 - 2 * overlap).clamp(min=0).sqrt()


def _hsic(x: Tensor, y: Tensor, weights: Tensor, debiased: bool) -> Tensor:
    """Up to a factor that cancels in CKA. No item-by-item matrix is formed unless it is smaller."""
    count = weights.sum(1)
    if len(weights) > 1 or len(x) <= max(x.shape[1], y.shape[1]):
        product = ((weights @ ((x @ x.T) * (y @ y.T))) * weights).sum(1)
    else:
        product = ((x.T * weights) @ y).square().sum()[None]
    sums = [(weights @ z) @ z.T * weights for z in (x, y)]
    if not debiased:
        totals = sums[0].sum(1) * sums[1].sum(1)
        return product - 2 * (sums[0] * sums[1]).sum(1) / count + totals / count**2
    # The unbiased estimator leaves out each item's product with itself.
    own = [z.square().sum(1) * weights for z in (x, y)]
    product = product - (own[0] * own[1]).sum(1)
    first, second = sums[0] - own[0], sums[1] - own[1]
    totals = first.sum(1) * second.sum(1)
    return product - 2 * (first * second).sum(1) / (count - 2) + totals / (count - 1) / (count - 2)
