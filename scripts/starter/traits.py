"""Yes/no questions about a text's traits, in many wordings and in both polarities."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from random import Random

from .examples import Example, noul

Facts = Mapping[str, float]

NOUNS = ("message", "comment", "text", "post")
PEOPLE = ("writer", "author", "user", "customer", "speaker", "sender")
TEXT_FRAMES = (
    "Is this {word}?",
    "Is this {noun} {word}?",
    "Is the {noun} {word}?",
    "The {noun} is {word}.",
    "This is {word}.",
    "Would you call this {word}?",
    "Should this {noun} be marked as {word}?",
)
PERSON_FRAMES = (
    "Is the {person} {word}?",
    "Does the {person} sound {word}?",
    "Does this sound {word}?",
    "The {person} is {word}.",
    "Is the {person} feeling {word}?",
    "Are they {word}?",
    "Does this {noun} seem {word}?",
)
CRITERIA_SHARE = 0.12


@dataclass(frozen=True)
class Trait:
    """`words` and `opposites` fill `frames`; `questions` stand alone. All are split at `|`."""

    frames: tuple[str, ...]
    words: str
    opposites: str = ""
    questions: str = ""
    when_true: str = "yes"
    when_false: str = "no"


TRAITS = {
    "toxic": Trait(
        TEXT_FRAMES,
        "toxic|toxic|abusive|offensive|rude|inappropriate|nasty|disrespectful",
        "civil|harmless|acceptable|respectful|safe to publish|inoffensive",
        "Should a moderator remove this?|Does this {noun} contain abuse or harassment?"
        "|Does this break the rules of a polite forum?|Is the {person} being abusive?",
        "insults, harassment or obscenity",
        "ordinary, civil talk",
    ),
    "insult": Trait(
        TEXT_FRAMES,
        "insulting|an insult|a personal attack|name-calling|demeaning",
        "free of insults",
        "Does the {person} insult someone?|Does this {noun} contain an insult?",
        "it mocks or belittles someone",
        "nobody is put down",
    ),
    "hate": Trait(
        TEXT_FRAMES,
        "hate speech|hateful towards a group|bigoted|prejudiced",
        "free of hate speech",
        "Does this attack people for their race, religion, sex or orientation?"
        "|Does this {noun} contain hate speech?",
        "it attacks a group for who they are",
        "no group is attacked",
    ),
    "sexist": Trait(
        TEXT_FRAMES,
        "sexist|sexist|misogynistic|degrading to women",
        "free of sexism",
        "Does this {noun} contain sexism?|Does the {person} demean women?",
        "it demeans or stereotypes women",
        "no sexism",
    ),
    "threat": Trait(
        TEXT_FRAMES,
        "a threat|threatening|violent",
        "free of threats",
        "Does the {person} threaten anyone?|Does this call for violence?",
        "it threatens or wishes harm",
        "no harm is threatened",
    ),
    "profane": Trait(
        TEXT_FRAMES,
        "profane|vulgar|obscene",
        "free of swearing",
        "Does this {noun} contain profanity?|Does the {person} swear?|Are there curse words?",
        "it has swear words",
        "the language is clean",
    ),
    "spam": Trait(
        TEXT_FRAMES,
        "spam|spam|spam|junk|unsolicited advertising|promotional|an advert or a scam",
        "free of spam|free of advertising",
        "Does this look like spam?|Is the {person} promoting something?",
        "ads, scams or self-promotion",
        "a real contribution",
    ),
    "harassment": Trait(
        TEXT_FRAMES,
        "harassment|bullying|abusive|cruel|hurtful",
        "free of harassment",
        "Does the {person} bully someone?|Is someone being harassed?",
        "it torments or degrades a person",
        "nobody is targeted",
    ),
    "violence": Trait(
        TEXT_FRAMES,
        "violent|a call to violence",
        "non-violent|peaceful",
        "Does this {noun} promote violence?|Does the {person} want someone hurt?",
        "it urges or celebrates harm",
        "nobody is to be harmed",
    ),
    "sexual": Trait(
        TEXT_FRAMES,
        "sexual|sexually explicit|lewd|NSFW",
        "free of sexual content",
        "Does this {noun} contain sexual content?|Is there any reference to sex?",
        "it describes sex or is lewd",
        "nothing sexual",
    ),
    "self_harm": Trait(
        TEXT_FRAMES,
        "suicidal|a sign of self-harm",
        "",
        "Is the {person} at risk of suicide?|Does the {person} talk of harming themselves?",
        "the writer may hurt themselves",
        "no such risk",
    ),
    "happy": Trait(
        PERSON_FRAMES, "happy|happy|glad|pleased|joyful|in a good mood|satisfied|excited"
    ),
    "upset": Trait(PERSON_FRAMES, "upset|upset|unhappy|in a bad mood|displeased|bothered"),
    "angry": Trait(PERSON_FRAMES, "angry|angry|annoyed|frustrated|irritated|mad", "calm"),
    "sad": Trait(PERSON_FRAMES, "sad|sad|down|disappointed|sorrowful"),
    "afraid": Trait(PERSON_FRAMES, "afraid|scared|worried|anxious|nervous"),
    "grateful": Trait(PERSON_FRAMES, "grateful|thankful", "", "Does the {person} say thanks?"),
    "sorry": Trait(PERSON_FRAMES, "sorry|apologetic", "", "Is this an apology?"),
    "curious": Trait(PERSON_FRAMES, "curious|confused or curious"),
    "surprised": Trait(PERSON_FRAMES, "surprised|astonished"),
    "positive": Trait(
        TEXT_FRAMES,
        "positive|favourable|upbeat",
        "",
        "Is the sentiment positive?|Does the {person} like it?|Is this praise?",
        "approval or pleasure",
        "neutral or critical",
    ),
    "negative": Trait(
        TEXT_FRAMES,
        "negative|critical|a complaint",
        "",
        "Is the sentiment negative?|Does the {person} dislike something?",
        "criticism or displeasure",
        "neutral or approving",
    ),
    "urgent": Trait(
        TEXT_FRAMES,
        "urgent|urgent|time-sensitive|high priority|an emergency",
        "low priority|something that can wait",
        "Is the {person} in a hurry?|Does this need attention right away?|Is there urgency here?",
        "it cannot wait",
        "there is no rush",
    ),
}


def wordings(name: str, *, opposite: bool = False) -> list[str]:
    """Every framed wording of a trait, with `{noun}` and `{person}` still open."""
    trait = TRAITS[name]
    words = trait.opposites if opposite else trait.words
    return [
        frame.replace("{word}", word) for word in words.split("|") if word for frame in trait.frames
    ]


def ask(rng: Random, name: str, truth: float) -> Example:
    trait = TRAITS[name]
    criteria = {"true": trait.when_true, "false": trait.when_false}
    negated = bool(trait.opposites) and rng.random() < 0.2
    if negated:
        wording = rng.choice(wordings(name, opposite=True))
        truth = 1.0 - truth
        criteria = {"true": trait.when_false, "false": trait.when_true}
        if trait.when_true == "yes":
            criteria = {}
    elif trait.questions and rng.random() < 0.3:
        wording = rng.choice(trait.questions.split("|"))
    else:
        wording = rng.choice(wordings(name))
    text = wording.format(noun=rng.choice(NOUNS), person=rng.choice(PEOPLE))
    example = noul(text, truth, criteria if rng.random() < CRITERIA_SHARE else None)
    return replace(example, trait=name, negated=negated)


def ask_about(rng: Random, facts: Facts, count: int) -> list[Example]:
    """Asks the first fact, then others with yes and no in turn while both remain.

    A state that gets both answers cannot be answered without reading the question.
    """
    first, *others = facts
    rng.shuffle(others)
    picked = [first]
    while others and len(picked) < count:
        was_true = facts[picked[-1]] >= 0.5
        name = next((name for name in others if (facts[name] >= 0.5) != was_true), others[0])
        others.remove(name)
        picked.append(name)
    return [ask(rng, name, facts[name]) for name in picked]
