import unittest

from starter import presets, quantization
from starter.metrics import Prediction


class Thresholds(unittest.TestCase):
    def test_it_lies_between_classes_that_are_apart(self):
        self.assertTrue(0.2 < presets.best_threshold([0.8, 0.9], [0.2], [0.1]) <= 0.8)

    def test_it_gives_up_recall_to_spare_ordinary_comments(self):
        # Two of forty are one too many, so the threshold must pass 0.7.
        positives, ordinary = [0.6] * 99 + [0.95], [0.7, 0.8] + [0.1] * 38
        self.assertGreater(presets.best_threshold(positives, [], ordinary), 0.7)


class Comparison(unittest.TestCase):
    def test_errors_and_changed_answers(self):
        exact = [Prediction([0.25, 0.75], 0), Prediction([0.5, 0.25, 0.25], 0)]
        found = [Prediction([0.75, 0.25], 0), Prediction([0.75, 0.125, 0.125], 0)]
        self.assertEqual(quantization.row("q4", exact, found), "| q4 | 2 | 0.3750 | 0.500 | 1 |")
