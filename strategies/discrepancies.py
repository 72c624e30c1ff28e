"""Discrepancies: how far two classifiers disagree, element by element.

Each takes logits a and b, of the probabilities p and q. Logarithms are natural.
"""

import math
from typing import Annotated

import torch
from annotated_types import Ge
from torch import Tensor
from torch.nn.functional import logsigmoid

from strategies.registry import Share, register_discrepancy

LOGIT_LIMIT = math.log(999_999)  # keeps probabilities within [1e-6, 1 − 1e-6]


@register_discrepancy("l1")
def l1(a: Tensor, b: Tensor) -> Tensor:
    """|p − q|."""
    return (_widened(a).sigmoid() - _widened(b).sigmoid()).abs()


@register_discrepancy("l2")
def l2(a: Tensor, b: Tensor) -> Tensor:
    """(p − q)²."""
    return l1(a, b).square()


@register_discrepancy("bce")
def bce(a: Tensor, b: Tensor) -> Tensor:
    """Binary cross-entropy of q against p."""
    return -(_log_outcomes(a).exp() * _log_outcomes(b)).sum(0)


@register_discrepancy("focal")
def focal(
    a: Tensor, b: Tensor, alpha: Share = 0.25, gamma: Annotated[float, Ge(0)] = 2.0
) -> Tensor:
    """Cross-entropy, balanced by alpha and focused on disagreement by gamma."""
    (p, not_p), (q, not_q) = _log_outcomes(a).exp(), _log_outcomes(b).exp()
    return (alpha * p + (1 - alpha) * not_p) * (p * not_q + q * not_p) ** gamma * bce(a, b)


@register_discrepancy("kl")
def kl(a: Tensor, b: Tensor) -> Tensor:
    """Kullback-Leibler divergence of p from q."""
    return _divergence(_log_outcomes(a), _log_outcomes(b))


@register_discrepancy("js")
def js(a: Tensor, b: Tensor) -> Tensor:
    """Jensen-Shannon divergence."""
    log_p, log_q = _log_outcomes(a), _log_outcomes(b)
    log_mean = torch.logaddexp(log_p, log_q) - math.log(2)
    # Rounding would leave equal inputs a residue, which dividing by a mean turns into noise.
    return (a != b) * (_divergence(log_p, log_mean) + _divergence(log_q, log_mean)) / 2


def _widened(logits: Tensor) -> Tensor:
    return logits.to(torch.promote_types(logits.dtype, torch.float32))


def _log_outcomes(logits: Tensor) -> Tensor:
    """Stack ln p and ln(1 − p)."""
    logits = _widened(logits).clamp(-LOGIT_LIMIT, LOGIT_LIMIT)
    return logsigmoid(torch.stack([logits, -logits]))


def _divergence(log_p: Tensor, log_q: Tensor) -> Tensor:
    return (log_p.exp() * (log_p - log_q)).sum(0).clamp(min=0)
