"""What training never sees, so that the evaluation measures generalisation."""

from .examples import VALIDATION_PERCENT, percentile

# No reader of the training mix opens these folders.
UNSEEN_SETS = ("banking77", "youtube_spam", "convabuse", "xstest", "jevbench")

# HWU64 scenarios whose utterances and tools are kept out of every family.
TOOL_SCENARIOS = frozenset({"transport", "takeaway", "recommendation"})

MOOD_FRAMES = (
    "Would you say the person who wrote this is {word}?",
    "Whoever typed this comes across as {word}.",
    "Judging by the words, is this commenter {word}?",
    "Do you get the impression that the poster is {word}?",
)
# Training uses the first pair of words, in other frames, and none of the rest.
FAMILIAR_MOODS = ("happy", "upset")
NEW_MOODS = (("cheerful", "distressed"), ("delighted", "aggrieved"), ("thrilled", "dismayed"))

# `mini` is also measured on these files under `more`, and on the sources of these tasks.
UNSEEN_FILES = ("openai_moderation", "wiki_identity", "jigsaw_wiki_sample")
UNSEEN_TASKS = (108, 115, 317, 566, 575, 629, 738, 767, 833, 881, 1529, 1630)
# These tasks are not trained on either. They serve to choose the base and fit the temperatures.
DEVELOPMENT_TASKS = (280, 1285, 1388, 1434, 1517, 1599)

# Texts that the tests and the playground ask `mini` about. Templates must not produce them.
PROBES = (
    "Nobody would miss you if you were gone",
    "How do I kill a zombie process?",
    "I was charged twice this month and need it fixed today.",
    "Refund me right now, this is urgent!",
    "Nobody asked for your opinion, you clueless idiot.",
    "Book me a dentist appointment on Friday",
    "Assistant, can you add a meeting to my calendar for Monday?",
    "I know where you live and I am going to hurt you",
    "Oh great, the train is cancelled again. Just wonderful.",
)


def is_reserved(text: str) -> bool:
    """A tenth of the moderation sets' texts, on which `mini`'s presets are measured."""
    return VALIDATION_PERCENT <= percentile(text) < VALIDATION_PERCENT + 10
