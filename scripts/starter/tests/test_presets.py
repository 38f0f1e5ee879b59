import unittest

from starter import held_out, preset_fit, preset_rows, presets, quantization
from starter.examples import is_validation
from starter.metrics import Prediction


class Thresholds(unittest.TestCase):
    def test_it_lies_between_classes_that_are_apart(self):
        self.assertTrue(0.2 < presets.best_threshold([0.8, 0.9], [0.2], [0.1]) <= 0.8)

    def test_it_gives_up_recall_to_spare_ordinary_comments(self):
        # Two of forty are one too many, so the threshold must pass 0.7.
        positives, ordinary = [0.6] * 99 + [0.95], [0.7, 0.8] + [0.1] * 38
        self.assertGreater(presets.best_threshold(positives, [], ordinary), 0.7)


class JointThresholds(unittest.TestCase):
    def test_the_one_false_alarm_goes_to_the_preset_that_gains_most(self):
        # One alarm would take `a` from no positive to all four, and `b` from three to four.
        positives = {"a": [0.7] * 4, "b": [0.95] * 3 + [0.7]}
        civil = {"a": [0.8, 0.1, 0.1, 0.1], "b": [0.1, 0.8, 0.1, 0.1]}
        chosen = preset_fit.choose_thresholds(positives, civil, 0.25)
        self.assertTrue(0.5 <= chosen["a"] <= 0.7 and 0.8 < chosen["b"] <= 0.95, chosen)

    def test_no_text_that_mini_could_train_on_is_tuned_on_or_reported(self):
        for text in (f"comment {number}" for number in range(500)):
            is_left_out = is_validation(text) or held_out.is_reserved(text)
            self.assertEqual(preset_rows.part_of(text, trained_on=True) != "fit", is_left_out)


class Comparison(unittest.TestCase):
    def test_errors_and_changed_answers(self):
        exact = [Prediction([0.25, 0.75], 0), Prediction([0.5, 0.25, 0.25], 0)]
        found = [Prediction([0.75, 0.25], 0), Prediction([0.75, 0.125, 0.125], 0)]
        self.assertEqual(quantization.row("q4", exact, found), "| q4 | 2 | 0.3750 | 0.500 | 1 |")
