import unittest
from random import Random

from starter import held_out, wordings
from starter.examples import Case, fingerprint, noul, score
from starter.families import acts, disguises, topics, written
from starter.traits import TRAITS, ask


class WordingsTest(unittest.TestCase):
    def test_every_trait_can_be_reworded_and_a_negated_wording_turns_the_answer(self):
        for trait in TRAITS:
            examples = [wordings.reword(Random(seed), trait, 0.9) for seed in range(100)]
            answers = {(example.negated, round(example.target[1], 6)) for example in examples}
            self.assertEqual(answers, {(False, 0.9), (True, 0.1)}, trait)

    def test_no_rewording_is_a_held_out_frame(self):
        reworded = {
            fingerprint(wordings.reword(Random(seed), "happy", 1.0).question["instructions"])
            for seed in range(8000)
        }
        held = {fingerprint(frame.format(word="happy")) for frame in held_out.MOOD_FRAMES}
        self.assertIn(fingerprint("Is the tone happy?"), reworded)
        self.assertFalse(reworded & held)

    def test_the_target_follows_renamed_and_reversed_levels(self):
        original = score("How bad?", ["fine", "poor", "awful"], [0, 0, 1])
        kinds = set()
        for seed in range(200):
            example = wordings.vary(Random(seed), original)
            levels = example.question["criteria"]
            self.assertAlmostEqual(sum(example.target), 1.0)
            if levels[0].isdigit():
                self.assertEqual(example.answer, len(levels) - 1)
            else:
                self.assertTrue(levels[example.answer].endswith("awful"), levels)
            kinds.add((levels[0].isdigit(), example.answer == 0))
        self.assertEqual(kinds, {(True, False), (False, False), (False, True)})


class WrittenTest(unittest.TestCase):
    def test_a_pattern_gives_each_of_its_texts(self):
        patterns, words = "{a|b {c|}} <w>\nz", {"w": "x|y"}
        texts = {written.expand(Random(seed), patterns, words) for seed in range(200)}
        self.assertEqual(texts, {"a x", "a y", "b c x", "b c y", "b x", "b y", "z"})

    def test_no_mark_of_a_pattern_is_left_in_a_text(self):
        abuse, rng = written.read("abuse"), Random(0)
        kinds = list(abuse["kinds"].values()) * 200
        texts = [written.expand(rng, kind["texts"], abuse["words"]) for kind in kinds]
        texts += [pool.items[0].build(rng).state for pool in acts.pools(["hi"]) * 500]
        for text in filter(lambda text: isinstance(text, str), texts):
            self.assertNotRegex(text, r"[{}|]|<[a-z]+>")

    def test_every_subject_has_keywords_and_two_sentences(self):
        for subject in topics.subjects():
            self.assertEqual((", " in subject.keywords, len(subject.sentences)), (True, 2), subject)

    def test_padding_keeps_only_the_questions_that_one_sentence_settles(self):
        rng = Random(0)
        examples = [ask(rng, "toxic", 1), ask(rng, "threat", 0), ask(rng, "happy", 0), noul("?", 1)]
        cases = [
            disguises.disguise(rng, Case("fool", examples), ["FILLER"] * 4) for _ in range(300)
        ]
        asked = {("FILLER" in case.state, len(case.examples)) for case in cases}
        self.assertEqual(asked, {(True, 2), (False, 4)})
