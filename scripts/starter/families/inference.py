"""What follows from a text, what contradicts it, and what it mentions."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from random import Random

from .. import sources
from ..examples import Case, Example, Pool, choice, generated, items, noul, pick
from . import written
from .reading import Premise

MAX_CHARACTERS = 150
STATING = "{}|{}|{}|{}|Is it true that {}|Does the text say that {}|Does it follow that {}"
PAIRING = "{0}\n{1}|{0} {1}|A: {0}\nB: {1}|Statement 1: {0}\nStatement 2: {1}|First: {0} Then: {1}"
CONTRADICTING = (
    "Do the statements contradict each other?|Is there a contradiction?|Do they conflict?"
    "|The second statement contradicts the first.|Are the two statements inconsistent?"
)
AGREEING = "Are the statements consistent?|Can both be true?|Do the two agree?"
VERB = re.compile(r" (is|are|was|were|will|can) ")
DENYING = re.compile(r"\b(no|not|never|nobody|nothing)\b|n't", re.I)
WORDS = {
    "who": "The shop|The office|The museum|Our clinic|The pool",
    "name": "Anna|Raj|Mei|Carlos|The client|My uncle",
    "thing": "order|invoice|meeting|flight|report|payment",
}
# Each line is a frame, and values that exclude each other in it. `=` joins values that agree.
EXCLUSIVE = (
    "<who> is _ on Sundays.#open,closed=shut=not open",
    "The <thing> is on _.#Monday,Tuesday,Thursday,Friday",
    "The <thing> was _.#approved=accepted,rejected=refused=not approved",
    "The <thing> is at _.#9 am=nine in the morning,noon=12 pm,3 pm=three in the afternoon",
    "<name> lives in _.#Paris,Lagos,Osaka,Denver",
    "<name> _ the <thing>.#received=got,never received=did not get",
    "The price is _.#$10=ten dollars,$25,$90=ninety dollars",
    "<name> has _ children.#no=zero,two=2,three=3",
    "Sales _ last year.#rose=grew=went up,fell=dropped=declined",
    "<name> _ meat.#eats=often eats,never eats=does not eat",
)
# What a text may mention: the names of a kind, and a pattern that finds it.
MENTIONS = (
    ("an animal|any animals", r"dogs?|cats?|horses?|birds?|fish|bears?|cows?|lions?|pupp(y|ies)"),
    ("a colour|any color", "red|blue|green|yellow|purple|pink|orange"),
    ("a day of the week|a weekday", "(mon|tues|wednes|thurs|fri|satur|sun)day"),
    ("a month", "january|february|april|june|july|august|september|october|november|december"),
    ("a country", "france|china|canada|india|japan|mexico|germany|italy|spain|russia|england"),
    ("a city", "london|paris|chicago|boston|new york|tokyo|toronto|seattle|rome|dallas"),
    ("a relative|a family member", "mother|father|mom|dad|sister|brother|wife|husband|daughter"),
    ("a number|any figures", r"\d+"),
    ("money|a price or an amount", r"\d+ (dollars|euros|pounds)|(?<=[$£€])\d+"),
    ("a time of day|a time", r"\d\d?(:\d\d)? ?[ap]m|noon|midnight|o'clock"),
    ("food|something to eat", "pizza|chicken|bread|cheese|pasta|cake|eggs|rice|soup|steak"),
    ("a company|a brand", "google|amazon|microsoft|netflix|facebook|walmart|uber|starbucks"),
    ("a vehicle", "cars?|trucks?|bus|train|bike|plane|boat"),
)
DETAILS = (
    ("an email address|an email|personal data", "{jo|k.lee|ana88}@{mail|example|web}.{com|org}"),
    ("a phone number|personal data", "{+44 20|555|(212)} {794|301|867}-{0142|5309|7781}"),
    ("a link|a URL|a web address", "{https://|www.|http://}{news|shop|docs}.{com|net}{|/a/12}"),
    ("a street address|a postal address", "{12|408|7} {Elm|King|Station} {Street|Road|Ave}"),
    ("a card number|payment details", "{4111|5500} {1111|2048} {7314|1111} {0004|9921}"),
    ("a password|a secret|credentials", "{password|my password is|API key:} {hunter2|sk-9fK2x7}"),
    ("source code|code", "{for i in range(9): print(i)|const x = f(y);|SELECT id FROM t;}"),
    ("a date|a deadline or date", "{on|by} {March 3|2024-05-17|12/01/2025|the 5th of June}"),
)
MENTIONING = "Does it mention {}?|Does the text contain {}?|Is there {} in it?|It includes {}."


def pools(data: Path, bystanders: Sequence[str]) -> list[Pool]:
    grouped = defaultdict(list)
    for row in sources.lines(data, "share_alike/mnli"):
        if len(row["premise"]) <= MAX_CHARACTERS:
            grouped[row["premise"]].append((row["hypothesis"], row["label"]))
    captions = [row for row in sources.premises(data) if len(row[0]) <= MAX_CHARACTERS]
    passages = [
        (row["passage"], row["question"], str(row["answer"]) == "True")
        for row in sources.lines(data, "share_alike/boolq")
        if len(row["passage"]) <= 330
    ]
    kinds = [(names, re.compile(rf"\b({pattern})\b", re.I)) for names, pattern in MENTIONS]
    texts = [*bystanders, *(row.text for row in sources.clinc(data))]
    by_kind = ([text for text in texts if pattern.search(text)][:250] for _, pattern in kinds)
    mentioning = [text for found in by_kind for text in found]
    premises = list(grouped.items())
    statements = (statement for _, pairs in premises + captions for statement, _ in pairs)
    plain = (text for text in statements if len(text) <= 55 and not DENYING.search(text))
    deniable = [text for text in plain if VERB.search(text)]
    return [
        Pool("inference/mnli", 11, items(premises, lambda row: row[0], _statements)),
        Pool("inference/captions", 3, items(captions, lambda row: row[0], _statements)),
        Pool("inference/pairs", 3, items(premises + captions, lambda row: row[0], _pair)),
        Pool("inference/boolq", 1, items(passages, lambda row: row[0], _passage)),
        generated("inference/exclusive", 2, _exclusive),
        Pool("inference/denials", 2, items(deniable, str, _denial)),
        Pool("inference/mentions", 2.5, items(mentioning, str, partial(_mentions, kinds))),
        generated("inference/details", 1.5, partial(_details, bystanders)),
    ]


def _stating(rng: Random, statement: str, truth: float) -> Example:
    frame = pick(rng, STATING)
    return noul(statement if frame == "{}" else frame.format(statement.rstrip(".")) + "?", truth)


def _statements(row: Premise, rng: Random) -> Case:
    truth = {"entailment": 0.97, "neutral": 0.2, "contradiction": 0.02}
    pairs = rng.sample(row[1], min(3, len(row[1])))
    return Case(row[0], [_stating(rng, statement, truth[label]) for statement, label in pairs])


def _compared(rng: Random, first: str, second: str, conflicts: bool) -> Case:
    agreeing = noul(pick(rng, AGREEING), not conflicts)
    examples = [
        noul(pick(rng, CONTRADICTING), conflicts),
        Example(agreeing.question, agreeing.target, negated=True),
    ]
    if rng.random() < 0.15:
        return Case({"first": first, "second": second}, examples)
    return Case(pick(rng, PAIRING).format(first, second), examples)


def _pair(row: Premise, rng: Random) -> Case:
    weights = [2 if label == "contradiction" else 1 for _, label in row[1]]
    ((statement, label),) = rng.choices(row[1], weights)
    return _compared(rng, row[0], statement, label == "contradiction")


def _denial(statement: str, rng: Random) -> Case:
    """A statement as both the state and the claim, with neither, one or both of them negated."""
    denial = VERB.sub(rf" \1 {pick(rng, 'not|not|never')} ", statement, count=1)
    first, second = rng.choices([statement, denial], k=2)
    if rng.random() < 0.3:
        return Case(first, [_stating(rng, own, own == first) for own in (statement, denial)])
    lead = pick(rng, "||Yes, |Actually, |In fact ")
    return _compared(rng, first, lead + second, first != second)


def _passage(row: tuple[str, str, bool], rng: Random) -> Case:
    return Case(row[0], [noul(f"{row[1]}?", 0.95 if row[2] else 0.05)])


def _exclusive(rng: Random) -> Case:
    frame, _, listed = rng.choice(EXCLUSIVE).partition("#")
    frame = written.expand(rng, frame, WORDS)
    stated, other = (value.split("=") for value in rng.sample(listed.split(","), 2))
    first, same, different = (frame.replace("_", rng.choice(v)) for v in (stated, stated, other))
    if rng.random() < 0.35:
        return Case(first, [_stating(rng, same, 1.0), _stating(rng, different, 0.0)])
    conflicts = rng.random() < 0.5
    return _compared(rng, first, different if conflicts else same, conflicts)


def _mentions(kinds: Sequence[tuple[str, re.Pattern[str]]], text: str, rng: Random) -> Case:
    """The patterns know only some members of a kind, so a no is a little less sure than a yes."""
    found = [names for names, pattern in kinds if pattern.search(text)]
    absent = [names for names, pattern in kinds if not pattern.search(text)]
    names = rng.choice(found)
    examples = [
        noul(pick(rng, MENTIONING).format(pick(rng, names)), 1.0),
        noul(pick(rng, MENTIONING).format(pick(rng, rng.choice(absent))), 0.04),
    ]
    if text.endswith(("?", ".")):
        wording = pick(rng, "Is this a question?|Does the writer ask a question?")
        examples.append(noul(wording, "?" in text))
    return Case(text, examples)


def _details(texts: Sequence[str], rng: Random) -> Case:
    (names, pattern), *others = rng.sample(DETAILS, 3)
    words = rng.choice(texts).split()[:14]
    words.insert(rng.randint(0, len(words)), written.expand(rng, pattern, {}))
    rivals = [other.partition("|")[0] for other, _ in others]
    right = pick(rng, names)
    examples = [
        noul(pick(rng, MENTIONING).format(right), 1.0),
        noul(pick(rng, MENTIONING).format(rivals[0]), 0.0),
    ]
    if rng.random() < 0.2:
        options = dict.fromkeys([right, *rivals])
        examples.append(choice(rng, "What does the text contain?", options, right))
    return Case(" ".join(words), examples)
