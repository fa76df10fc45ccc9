"""Measures of how alike two representations of the same items are, whatever their widths.

The functions that take `keep`, a [replicate, item] mask, give one value for each jackknife
replicate.
"""

import torch
from jaxtyping import Float
from torch import Tensor

from interp.errors import InterpError

FEWEST_ITEMS = 4

# Below this share of their norm, what varies between rows is rounding error.
_CONSTANT = 1e-6


def cka(
    x: Float[Tensor, "item d_x"], y: Float[Tensor, "item d_y"], *, debiased: bool = True
) -> float:
    """Compute the linear centred kernel alignment (CKA) of two representations of the same items.

    CKA measures how alike two arrangements of the items are, ignoring rotation, scale and offset.
    With fewer items than dimensions, the plain estimator is near 1 even for unrelated data (arXiv
    2405.01012), so the debiased estimator is the default.

    Args:
        x: One row of activations for each item.
        y: The same items in the same order, in another model or layer. Its width may differ.
        debiased: Whether to use the debiased estimator, which needs four items and not two.

    Returns:
        1 for the same arrangement, and NaN if all rows of either input are the same. The debiased
        value is near 0 for unrelated data, and can be slightly negative.

    Raises:
        InterpError: If the inputs are not two matrices with the same number of rows, have too few
            rows, or hold a value that is not finite.

    Example:
        ```python
        x = torch.randn(32, 256)
        interp.cka(x, 3 * x + 1)  # 1.0
        interp.cka(x, torch.randn(32, 64))  # near 0
        ```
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
    """Centre the rows in fp64, and reduce them to the fewest columns that keep inner products."""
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
    """The Procrustes distance, which runs from 0 to sqrt(2).

    It is the distance that the best rotation leaves, once both inputs are centred and have norm 1.
    """
    weights = keep.double()
    counts = weights.sum(1).clamp(min=1)
    x, y = (weights[..., None] * (z - (weights @ z / counts[:, None])[:, None]) for z in (x, y))
    norms = x.norm(dim=(1, 2)) * y.norm(dim=(1, 2))
    overlap = torch.linalg.svdvals(x.mT @ y).sum(1) / norms
    return (2 - 2 * overlap).clamp(min=0).sqrt()


def _hsic(x: Tensor, y: Tensor, weights: Tensor, debiased: bool) -> Tensor:
    """The Hilbert-Schmidt independence criterion, up to a factor that cancels in CKA."""
    count = weights.sum(1)
    # For one replicate, take the smaller of the item-by-item and the width-by-width product.
    if len(weights) > 1 or len(x) <= max(x.shape[1], y.shape[1]):
        product = ((weights @ ((x @ x.T) * (y @ y.T))) * weights).sum(1)
    else:
        product = ((x.T * weights) @ y).square().sum()[None]
    sums = [(weights @ z) @ z.T * weights for z in (x, y)]
    if not debiased:
        totals = sums[0].sum(1) * sums[1].sum(1)
        return product - 2 * (sums[0] * sums[1]).sum(1) / count + totals / count**2
    # The unbiased estimator leaves out each item's product with itself.
    diagonals = [z.square().sum(1) * weights for z in (x, y)]
    product = product - (diagonals[0] * diagonals[1]).sum(1)
    first, second = sums[0] - diagonals[0], sums[1] - diagonals[1]
    totals = first.sum(1) * second.sum(1)
    return product - 2 * (first * second).sum(1) / (count - 2) + totals / (count - 1) / (count - 2)
