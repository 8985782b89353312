"""Snake with a polynomial for its sine. On an AMD processor, MKL's sine alone takes longer."""

from __future__ import annotations

import math

import torch
from numpy import sinc, sqrt
from numpy.polynomial import Chebyshev, Polynomial
from torch import Tensor

# sin(pi t)^2 / t^2 as a polynomial in t^2, for |t| <= 1/2. The squared sine is then right to 2e-6.
_SERIES = Chebyshev.interpolate(lambda square: (math.pi * sinc(sqrt(square))) ** 2, 4, domain=[0, 1 / 4])
_COEFFICIENTS = torch.tensor(_SERIES.convert(kind=Polynomial).coef, dtype=torch.float32)[:, None]


def snake_by_polynomial(x: Tensor, alpha: Tensor) -> Tensor:
    *lower, total = _COEFFICIENTS / (alpha + 1e-9)
    turns = x * (alpha / math.pi)
    scratch = turns.round()
    square = turns.sub_(scratch).mul_(turns)
    for term in (*reversed(lower), x):
        total = torch.addcmul(term, square, total, out=scratch)
    return total
