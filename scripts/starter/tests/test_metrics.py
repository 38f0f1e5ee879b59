import math
import unittest

from starter import metrics
from starter.metrics import Prediction


def yes_no(p: float, truth: int) -> Prediction:
    return Prediction([1 - p, p], truth)


class MetricsTest(unittest.TestCase):
    def test_accuracy_counts_questions_and_all_right_counts_groups(self) -> None:
        groups = [[yes_no(0.9, 1), yes_no(0.2, 0)], [yes_no(0.9, 1), yes_no(0.8, 0)]]
        self.assertEqual(metrics.accuracy(groups), 3 / 4)
        self.assertEqual(metrics.all_right(groups), 1 / 2)

    def test_auroc_counts_a_tie_as_half(self) -> None:
        # 0.9 beats all three false rows; 0.4 beats one and ties with one.
        rows = [yes_no(0.9, 1), yes_no(0.4, 1), yes_no(0.1, 0), yes_no(0.4, 0), yes_no(0.7, 0)]
        self.assertAlmostEqual(metrics.auroc([rows]), 4.5 / 6)

    def test_auroc_refuses_a_single_class(self) -> None:
        with self.assertRaises(ValueError):
            metrics.auroc([[yes_no(0.9, 1)]])

    def test_ece_weights_bins_by_size(self) -> None:
        # Top bin: confidence 1.0 + 0.92 against 1 right. Seventh: 0.65 against 1 right.
        rows = [yes_no(1.0, 1), yes_no(0.08, 1), yes_no(0.65, 1)]
        self.assertAlmostEqual(metrics.ece([rows]), (0.92 + 0.35) / 3)

    def test_brier_sums_over_options(self) -> None:
        self.assertAlmostEqual(metrics.brier([[Prediction([0.5, 0.3, 0.2], 0)]]), 0.38)

    def test_interval_matches_the_binomial(self) -> None:
        # 0.5 ± 1.96 * sqrt(0.25 / 100)
        low, high = metrics.interval(metrics.accuracy, [[yes_no(0.9, i % 2)] for i in range(100)])
        self.assertAlmostEqual(low, 0.402, delta=0.015)
        self.assertAlmostEqual(high, 0.598, delta=0.015)

    def test_temperature_softens_overconfidence(self) -> None:
        # Odds of 9 to 1 that come true 3 times in 4 need their logarithm halved.
        logits = [0.0, math.log(9)]
        rows = [(logits, [0.0, 1.0])] * 3 + [(logits, [1.0, 0.0])]
        self.assertAlmostEqual(metrics.fit_temperature(rows), 2.0, places=2)
