"""More ways to ask the same thing, so that a model trained for long learns meanings, not phrases.

`vary` turns an example of any family into another wording, or into another type of question.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from random import Random

from .examples import Example, noul, pick, score
from .traits import NOUNS, PEOPLE, PERSON_FRAMES, TRAITS

MORE_NOUNS = (*NOUNS, "reply", "tweet", "review", "statement", "content", "email", "remark")
MORE_PEOPLE = (*PEOPLE, "person", "reviewer", "caller", "client")
TEXT_FRAMES = (
    "Is this {noun} {word}?|Is it {word}?|{word}?|This {noun} is {word}|Is the following {word}?"
    "|Is the {noun} {word} in any way?|Could this be seen as {word}?|Flag it if it is {word}."
    "|Decide whether the {noun} is {word}.|Would a reader find this {word}?|is this {word}"
    "|Is what they wrote {word}?|Does the {noun} count as {word}?|Is the language {word}?"
)
PERSON_MORE_FRAMES = (
    "Is the {person} {word}?|Does the {person} seem {word}?|The {person} sounds {word}.|{word}?"
    "|Is the tone {word}?|Does the {person} feel {word}?|Can you tell that the {person} is {word}?"
    "|They appear to be {word}.|Based on the {noun}, is the {person} {word}?|Is he or she {word}?"
    "|Do you think the {person} is {word}?|Whoever sent it is {word}."
    "|Reading this, are they {word}?"
)
NOUN_FRAMES = (
    "Does this {noun} contain {word}?|Is there {word} in this {noun}?|The {noun} contains {word}."
    "|Does it express {word}?|Does this involve {word}?|Is this an example of {word}?|{word}"
    "|Does the {noun} show {word}?|Is there any {word}?|Does the {noun} convey {word}?"
)
ABSENCE_FRAMES = "Is the {noun} free of {word}?|There is no {word} here.|Does it avoid {word}?"
# By trait: more adjectives, their opposites, and nouns.
WORDS = {
    "toxic": (
        "abusive|toxic|hostile|uncivil|mean|offensive|harmful|objectionable|rude or disrespectful"
        "|abusive or hateful|insulting or abusive|aggressive|unacceptable",
        "polite|civil|fine|okay to post|appropriate|safe|benign|non-toxic|clean",
        "abuse|toxicity|offensive language|hostility|abusive language|insults or abuse",
    ),
    "insult": (
        "insulting|derogatory|belittling|disparaging|a put-down",
        "",
        "insults|name-calling|personal attacks|mockery",
    ),
    "hate": (
        "hate speech|hateful|discriminatory|racist or bigoted|an attack on a protected group",
        "",
        "hate speech|hate|bigotry|prejudice|discrimination|hatred of a group|identity attacks",
    ),
    "sexist": ("sexist|misogynist|hostile to women", "", "sexism|misogyny"),
    "threat": (
        "a threat|threatening|menacing|intimidating|a threat of violence|a death threat",
        "",
        "a threat|threats|threats of violence|intimidation|a threat to harm someone",
    ),
    "profane": (
        "vulgar|crude|profane|foul-mouthed",
        "",
        "profanity|swearing|swear words|bad language|obscenities|cursing",
    ),
    "spam": (
        "spam|an advertisement|self-promotion|spammy|spam or a scam|promotional",
        "genuine|legitimate|not spam",
        "spam|advertising|self-promotion",
    ),
    "harassment": ("cyberbullying|abusive|mean|vicious", "", "harassment|bullying|cruelty"),
    "violence": ("violent|inciting violence", "", "violence|incitement"),
    "sexual": ("pornographic|erotic|sexual", "", "sexual content|adult content|explicit material"),
    "self_harm": ("suicidal", "", "self-harm|suicidal thoughts"),
    "happy": (
        "happy|content|elated|overjoyed|ecstatic|jolly|merry|upbeat|in high spirits|enthusiastic"
        "|gleeful|jubilant|chuffed|gratified|having a good time|feeling good",
        "",
        "joy|happiness|pleasure|satisfaction",
    ),
    "upset": (
        "upset|troubled|miserable|dissatisfied|hurt|agitated|distraught|disgruntled|resentful"
        "|fed up|feeling bad|discontented|disheartened|put out|bitter|dejected",
        "untroubled",
        "displeasure|unhappiness|dissatisfaction",
    ),
    "angry": (
        "furious|irate|cross|hostile|outraged|exasperated",
        "calm|relaxed|composed",
        "anger|frustration|rage|annoyance",
    ),
    "sad": ("depressed|gloomy|heartbroken|low|mournful", "", "sadness|sorrow|disappointment"),
    "afraid": ("frightened|fearful|uneasy|panicking", "", "fear|worry|anxiety"),
    "grateful": ("appreciative|thankful", "", "gratitude|thanks|appreciation"),
    "sorry": ("remorseful|regretful", "", "remorse|regret|an apology"),
    "curious": ("inquisitive|puzzled", "", "curiosity|confusion"),
    "surprised": ("amazed|shocked|startled", "", "surprise|amazement"),
    "positive": (
        "positive|complimentary|approving|optimistic|friendly",
        "",
        "approval|praise|a positive opinion|positive sentiment",
    ),
    "negative": (
        "negative|unfavourable|disapproving|pessimistic",
        "",
        "criticism|a complaint|a negative opinion|negative sentiment",
    ),
    "urgent": (
        "urgent|pressing|time-critical|in need of an immediate reply",
        "routine|able to wait|non-urgent",
        "urgency|time pressure",
    ),
}
SCALES = (
    "not at all|somewhat|very",
    "low|medium|high",
    "low|high",
    "none|low|moderate|high",
    "none|mild|moderate|severe|extreme",
    "not at all|slightly|moderately|very|extremely",
    "very low|low|medium|high|very high",
    "no|a little|a lot",
    "not {word}|somewhat {word}|very {word}",
    "not {word}|slightly {word}|{word}|extremely {word}",
    "not {word}|{word}",
)
NUMBERS = ((1, 5), (1, 5), (1, 5), (1, 10), (0, 4), (1, 3), (0, 5), (1, 4), (1, 7), (0, 9))
RATING_FRAMES = (
    "How {word} is this?|How {word} is the {subject}?|Rate how {word} the {subject} is."
    "|To what degree is the {subject} {word}?|Score the {subject} for how {word} it seems."
)
# Adjectives that admit of degrees.
GRADED = {
    "toxic": "toxic|offensive|rude|abusive|hostile",
    "insult": "insulting",
    "hate": "hateful",
    "threat": "threatening",
    "spam": "spammy|promotional",
    "happy": "happy|pleased|satisfied",
    "upset": "upset|unhappy",
    "angry": "angry|frustrated|annoyed",
    "sad": "sad",
    "afraid": "worried|afraid",
    "positive": "positive|favourable",
    "negative": "negative|critical",
    "urgent": "urgent|pressing",
}


def vary(rng: Random, example: Example) -> Example:
    if example.kind == "score":
        return _vary_levels(rng, example)
    if example.kind != "noul":
        return example
    roll = rng.random()
    if example.trait:
        truth = example.target[not example.negated]
        if roll < 0.5:
            return reword(rng, example.trait, truth)
        if roll < 0.53:
            return _either(rng, example.trait, truth)
        if roll < 0.58 and example.trait in GRADED:
            return _vary_levels(rng, rate(rng, example.trait, 0.03 + 0.8 * truth, 0.17))
    if roll > 0.975 and "criteria" not in example.question:
        no, yes = pick(rng, "no,yes|no,yes|false,true|No,Yes").split(",")
        question = {**example.question, "type": "choice", "criteria": dict.fromkeys((no, yes))}
        return replace(example, question=question)
    return example


def reword(rng: Random, trait: str, truth: float) -> Example:
    adjectives, opposites, nouns = WORDS[trait]
    is_personal = TRAITS[trait].frames == PERSON_FRAMES
    frames, roll = PERSON_MORE_FRAMES if is_personal else TEXT_FRAMES, rng.random()
    if roll < 0.04:
        frame, word, negated = pick(rng, ABSENCE_FRAMES), pick(rng, nouns), True
    elif roll < 0.08:
        frame, word, negated = pick(rng, frames), f"not {pick(rng, adjectives)}", True
    elif roll < 0.2 and opposites:
        frame, word, negated = pick(rng, frames), pick(rng, opposites), True
    elif roll > 0.7:
        frame, word, negated = pick(rng, NOUN_FRAMES), pick(rng, nouns), False
    else:
        frame, word, negated = pick(rng, frames), pick(rng, adjectives), False
    text = frame.format(word=word, noun=rng.choice(MORE_NOUNS), person=rng.choice(MORE_PEOPLE))
    return replace(noul(text, 1.0 - truth if negated else truth), trait=trait, negated=negated)


def rate(rng: Random, trait: str, degree: float, spread: float) -> Example:
    """A score for a `degree` from 0 to 1, which is known to within `spread`."""
    word = pick(rng, GRADED[trait])
    subjects = MORE_PEOPLE if TRAITS[trait].frames == PERSON_FRAMES else MORE_NOUNS
    instructions = pick(rng, RATING_FRAMES).format(word=word, subject=rng.choice(subjects))
    levels = rng.choice(SCALES).format(word=word).split("|")
    return score(instructions, levels, _bell(degree, spread, len(levels)))


def _bell(centre: float, spread: float, count: int) -> list[float]:
    places = (level / (count - 1) for level in range(count))
    return [math.exp(-0.5 * ((place - centre) / spread) ** 2) + 1e-6 for place in places]


def _either(rng: Random, trait: str, truth: float) -> Example:
    """The yes/no question as a choice between two names."""
    adjectives, opposites, _ = WORDS[trait]
    word = pick(rng, adjectives)
    other = pick(rng, opposites) if opposites and rng.random() < 0.5 else f"not {word}"
    instructions = pick(rng, "Classify the text.|Which fits?|Which label applies?|Choose one.")
    question = {"type": "choice", "instructions": instructions}
    return Example({**question, "criteria": dict.fromkeys((other, word))}, (1.0 - truth, truth))


def _vary_levels(rng: Random, example: Example) -> Example:
    """Puts numbers in the place of the levels or before them, or turns their order round."""
    instructions, levels = example.question["instructions"], example.question["criteria"]
    roll = rng.random()
    if roll < 0.3:
        low, high = rng.choice(NUMBERS)
        if rng.random() < 0.3:
            instructions += pick(rng, " From {0} to {1}.| ({0}-{1})").format(low, high)
        numbers = [str(number) for number in range(low, high + 1)]
        return score(instructions, numbers, _stretch(example.target, len(numbers)))
    if roll < 0.38:
        mark = pick(rng, ": | - |. | = ")
        named = [f"{number}{mark}{level}" for number, level in enumerate(levels, 1)]
        return score(instructions, named, example.target)
    if roll < 0.48:
        return score(instructions, levels[::-1], example.target[::-1])
    return example


def _stretch(target: Sequence[float], count: int) -> list[float]:
    """The same distribution on `count` levels."""
    last = len(target) - 1
    bells = [_bell(level / last, 0.45 / max(last, 2), count) for level in range(last + 1)]
    shares = [[p * b / sum(bell) for b in bell] for p, bell in zip(target, bells, strict=True)]
    return [sum(column) for column in zip(*shares, strict=True)]
