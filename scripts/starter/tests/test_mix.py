import re
import tempfile
import unittest
from pathlib import Path
from random import Random

from starter import held_out, mix, traits
from starter.examples import Case, Pool, choice, fingerprint, items, labels
from starter.families import grounding, routing, templates

PACKAGE = Path(mix.__file__).parent
TRAINING_CODE = [
    *(PACKAGE / f"{name}.py" for name in ("sources", "traits", "wordings")),
    *PACKAGE.glob("families/*.py"),
    *PACKAGE.glob("families/written/*.toml"),
]


def pool(texts: list[str]) -> Pool:
    return Pool("texts", 1, items(texts, str, lambda text, _: Case(text, [])))


class HeldOutTest(unittest.TestCase):
    def test_training_code_names_no_unseen_set_and_no_held_out_word(self) -> None:
        words = [*held_out.UNSEEN_SETS, *held_out.UNSEEN_FILES]
        words += [word for pair in held_out.NEW_MOODS for word in pair]
        tasks = held_out.UNSEEN_TASKS + held_out.DEVELOPMENT_TASKS
        words += [rf"\((data, )?{number}[,)]" for number in tasks]
        for path in TRAINING_CODE:
            found = re.findall("|".join(words), path.read_text(encoding="utf-8"), re.I)
            self.assertEqual(found, [], path.name)

    def test_held_out_frames_are_not_trained(self) -> None:
        trained = {
            fingerprint(wording.format(noun=noun, person=person))
            for name in traits.TRAITS
            for wording in traits.wordings(name)
            for noun in traits.NOUNS
            for person in traits.PEOPLE
        }
        self.assertIn(fingerprint("Is the writer happy?"), trained)
        for frame in held_out.MOOD_FRAMES:
            for word in held_out.FAMILIAR_MOODS:
                self.assertNotIn(fingerprint(frame.format(word=word)), trained)

    def test_held_out_tools_reach_no_training_pool(self) -> None:
        files = {
            "hwu64/train/rows.csv": "scenario;intent;answer_annotation\n"
            "alarm;set;wake me at [time : six]\ntransport;taxi;a cab to [place_name : leeds]\n",
            "clinc150/domains.json": "{}",
            "clinc150/data_small.json": '{"train": [], "val": [], "test": []}',
        }
        with tempfile.TemporaryDirectory() as folder:
            data = Path(folder)
            for name, content in files.items():
                (data / name).parent.mkdir(parents=True, exist_ok=True)
                (data / name).write_text(content, encoding="utf-8")
            pools = grounding.pools(data) + routing.pools(data)
            evaluated = grounding.annotated(data, unseen=True)
        self.assertEqual({item.text for p in pools for item in p.items}, {"wake me at six"})
        self.assertEqual([row.text for row in evaluated], ["a cab to leeds"])

    def test_split_is_disjoint_and_drops_near_copies_of_evaluation_texts(self) -> None:
        texts = [f"text {index}" for index in range(200)]
        source, banned = [pool([*texts, "Hello, there!"])], {fingerprint("hello there")}
        (train,) = mix.split(source, banned, validation=False)
        (validation,) = mix.split(source, banned, validation=True)
        self.assertCountEqual([item.text for item in (*train.items, *validation.items)], texts)


class StreamTest(unittest.TestCase):
    def test_a_resumed_stream_continues_where_it_stopped(self) -> None:
        whole = mix.Stream(templates.pools(), 3, {})
        for _ in range(10):
            whole.draw()
        resumed = mix.Stream(templates.pools(), 3, whole.drawn)
        self.assertEqual([resumed.draw() for _ in range(10)], [whole.draw() for _ in range(10)])

    def test_no_row_repeats_before_all_are_used(self) -> None:
        stream = mix.Stream([pool(list("abcdef"))], 3, {})
        self.assertCountEqual([stream.draw()[1].state for _ in range(6)], "abcdef")

    def test_the_target_follows_shuffled_options(self) -> None:
        examples = [choice(Random(seed), "?", dict.fromkeys("abc"), "b") for seed in range(20)]
        self.assertEqual({labels(e.question)[e.answer] for e in examples}, {"b"})
        self.assertEqual({example.answer for example in examples}, {0, 1, 2})
