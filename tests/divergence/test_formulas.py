import math

import numpy as np
import pytest
import torch
from scipy.linalg import orthogonal_procrustes

from interp import InterpError, cka
from interp.divergence import shift
from interp.divergence.similarity import cka_of, compact, procrustes_of
from interp.statistics.jackknife import keep_masks


def related(items=20, width=50, seed=0):
    torch.manual_seed(seed)
    x = torch.randn(items, width, dtype=torch.float64) + 3
    return x, x + torch.randn_like(x)


def hsic_from_grams(k, m, debiased):
    n = len(k)
    if not debiased:
        centring = np.eye(n) - 1 / n
        return np.trace(k @ centring @ m @ centring)
    k, m = k - np.diag(np.diag(k)), m - np.diag(np.diag(m))
    return np.trace(k @ m) + k.sum() * m.sum() / (n - 1) / (n - 2) - 2 * (k @ m).sum() / (n - 2)


def everything(count):
    return torch.ones(1, count, dtype=torch.bool)


@pytest.mark.parametrize("debiased", [True, False])
@pytest.mark.parametrize("shape", [(20, 50), (60, 7)])
class TestCka:
    def test_matches_the_gram_matrix_definition(self, shape, debiased):
        x, y = related(*shape)
        y = y[:, :-2]
        k, m = (x @ x.T).numpy(), (y @ y.T).numpy()
        xy, xx, yy = (hsic_from_grams(a, b, debiased) for a, b in ((k, m), (k, k), (m, m)))
        assert cka(x, y, debiased=debiased) == pytest.approx(xy / math.sqrt(xx * yy), abs=1e-9)

    def test_ignores_rotation_scale_and_offset(self, shape, debiased):
        x, y = related(*shape)
        rotation = torch.linalg.qr(torch.randn(shape[1], shape[1], dtype=torch.float64)).Q
        moved = cka(x * 1e-3, 40 * y @ rotation + 1000, debiased=debiased)
        assert moved == pytest.approx(cka(x, y, debiased=debiased), abs=1e-8)


def test_only_the_debiased_estimator_is_near_zero_for_unrelated_wide_data():
    x, y = related(32, 2000, seed=1)[0], related(32, 2000, seed=2)[0]
    assert cka(x, y, debiased=False) > 0.9
    assert abs(cka(x, y)) < 0.1


def test_constant_activations_have_no_cka():
    assert math.isnan(cka(torch.full((10, 50), 0.1), related(10)[0]))


@pytest.mark.parametrize(
    "pair",
    [(torch.ones(3, 5),) * 2, (torch.ones(6, 5), torch.ones(7, 5)), (torch.ones(6, 2, 5),) * 2],
)
def test_unusable_shapes_are_refused(pair):
    with pytest.raises(InterpError, match="item, d"):
        cka(*pair)


def test_procrustes_matches_scipy():
    x, y = related()
    a, b = ((z - z.mean(0)) / (z - z.mean(0)).norm() for z in (x, y))
    rotation, _ = orthogonal_procrustes(a.numpy(), b.numpy())
    distance = np.linalg.norm(a.numpy() @ rotation - b.numpy())
    assert procrustes_of(compact(x), compact(y), everything(20)).item() == pytest.approx(distance)


@pytest.mark.parametrize(
    "measure",
    [
        lambda x, y, keep: cka_of(compact(x), compact(y), keep, debiased=True),
        lambda x, y, keep: cka_of(compact(x), compact(y), keep, debiased=False),
        lambda x, y, keep: procrustes_of(compact(x), compact(y), keep),
        lambda x, y, keep: shift.leading_share_of(y - x, keep),
        lambda x, y, keep: shift.mean_of(shift.cosines(x, y), keep),
    ],
)
def test_a_replicate_equals_the_measure_on_the_rows_it_keeps(measure):
    x, y = related()
    keep = torch.from_numpy(keep_masks([row % 5 for row in range(20)], 5))
    alone = [measure(x[rows], y[rows], everything(int(rows.sum()))) for rows in keep]
    torch.testing.assert_close(measure(x, y, keep), torch.cat(alone))


def test_a_planted_direction_leads_the_shift():
    torch.manual_seed(0)
    planted = torch.nn.functional.normalize(torch.randn(64), dim=0)
    shifts = 8 * planted + torch.randn(200, 64) / 2
    directions, shares = shift.leading_directions(shifts)
    assert directions[0] @ planted > 0.99
    assert shares[0].item() == pytest.approx(64 / (64 + 16), abs=0.02)
    assert shares[0].item() == pytest.approx(shift.leading_share_of(shifts, everything(200)).item())


def test_kl_handles_impossible_tokens():
    logits = torch.tensor([[0.0, 0.0, -math.inf]])
    assert shift.kl_divergence(logits, logits).item() == 0
    assert shift.kl_divergence(logits, torch.zeros(1, 3)).item() == pytest.approx(math.log(1.5))
