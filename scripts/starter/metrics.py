"""Scores, their 95% intervals, and the temperature fit."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from random import Random
from statistics import fmean, quantiles

CALIBRATION_BINS = 10
RESAMPLES = 1000
TEMPERATURE_RANGE = (0.25, 4.0)


@dataclass(frozen=True)
class Prediction:
    """The probability of each option, and the index of the right one."""

    probabilities: Sequence[float]
    answer: int

    @property
    def confidence(self) -> float:
        return max(self.probabilities)

    @property
    def correct(self) -> bool:
        return self.probabilities.index(self.confidence) == self.answer


# Predictions that are not independent, such as those on one state. They are resampled together.
Group = Sequence[Prediction]
Metric = Callable[[Sequence[Group]], float]


def _each(groups: Iterable[Group]) -> list[Prediction]:
    return [prediction for group in groups for prediction in group]


def accuracy(groups: Sequence[Group]) -> float:
    return fmean(prediction.correct for prediction in _each(groups))


def all_right(groups: Sequence[Group]) -> float:
    """The share of groups without a wrong answer."""
    return fmean(all(prediction.correct for prediction in group) for group in groups)


def auroc(groups: Sequence[Group]) -> float:
    """The chance that a true row gets a higher P(true) than a false one; a tie counts half."""
    false = sorted(p.probabilities[1] for p in _each(groups) if p.answer == 0)
    true = [p.probabilities[1] for p in _each(groups) if p.answer == 1]
    if not false or not true:
        raise ValueError("AUROC needs both true and false rows")
    return fmean((bisect_left(false, p) + bisect_right(false, p)) / 2 for p in true) / len(false)


def ece(groups: Sequence[Group]) -> float:
    """The gap between the top option's probability and its accuracy, over equal-width bins."""
    predictions = _each(groups)
    gaps: dict[int, float] = defaultdict(float)
    for prediction in predictions:
        index = min(int(prediction.confidence * CALIBRATION_BINS), CALIBRATION_BINS - 1)
        gaps[index] += prediction.confidence - prediction.correct
    return sum(abs(gap) for gap in gaps.values()) / len(predictions)


def brier(groups: Sequence[Group]) -> float:
    """The squared error summed over all options, so a yes/no question counts two."""
    return fmean(
        sum((p - (index == row.answer)) ** 2 for index, p in enumerate(row.probabilities))
        for row in _each(groups)
    )


def interval(metric: Metric, groups: Sequence[Group]) -> tuple[float, float]:
    """A percentile bootstrap."""
    rng = Random(0)
    cuts = quantiles([metric(rng.choices(groups, k=len(groups))) for _ in range(RESAMPLES)], n=40)
    return cuts[0], cuts[-1]


def softmax(logits: Sequence[float], temperature: float = 1.0) -> list[float]:
    weights = [math.exp((logit - max(logits)) / temperature) for logit in logits]
    return [weight / sum(weights) for weight in weights]


def fit_temperature(rows: Sequence[tuple[Sequence[float], Sequence[float]]]) -> float:
    """Minimises the cross-entropy of (logits, target) rows.

    The loss is convex in 1 / temperature, with slope E_model[logit] - E_target[logit], so the
    minimum is found by bisection on that slope's sign.
    """
    low, high = TEMPERATURE_RANGE
    while high - low > 1e-4:
        middle = (low + high) / 2
        slope = sum(
            logit * (p - wanted)
            for logits, target in rows
            for logit, p, wanted in zip(logits, softmax(logits, middle), target, strict=True)
        )
        low, high = (middle, high) if slope > 0 else (low, middle)
    return round(low, 3)
