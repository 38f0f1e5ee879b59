"""What training never sees, so that the evaluation measures generalisation."""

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
