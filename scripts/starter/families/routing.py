"""Choosing among intents, departments and topics, with and without descriptions."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from random import Random

from .. import held_out, sources
from ..examples import Case, Example, Pool, choice, items, noul, present
from ..sources import Utterance
from ..traits import ask

QUESTIONS = (
    "What does the user want?",
    "Which intent fits best?",
    "What is this about?",
    "Route this request.",
    "Pick the right category.",
    "Which topic is it?",
    "What is the customer asking about?",
    "Classify the message.",
)
TOPIC_QUESTIONS = (
    "Is this about {}?",
    "Is the user asking about {}?",
    "The message concerns {}.",
    "Does this relate to {}?",
    "Is the topic {}?",
)
NONE_NAMES = ("none of these", "none of these", "other", "none", "something else")
NONE_OFFERED = 0.25
NONE_RIGHT = 0.4

DOMAINS = {
    "banking": "accounts, bills and transfers",
    "credit_cards": "cards, limits and rewards",
    "kitchen_and_dining": "food, recipes and restaurants",
    "home": "lists, reminders, music and orders",
    "auto_and_commute": "cars, fuel and traffic",
    "travel": "flights, hotels and trips abroad",
    "work": "pay, leave, benefits and meetings",
    "small_talk": "greetings and chat",
}
# Clearer names for the intents whose own are abbreviations or say too little.
RENAMED = {
    "routing": "routing_number",
    "apr": "card_interest_rate",
    "w2": "tax_form",
    "mpg": "fuel_economy",
    "gas": "fuel_level",
    "food_last": "food_shelf_life",
    "uber": "book_a_ride",
    "pto_request": "request_time_off",
    "pto_request_status": "time_off_request_status",
    "pto_balance": "time_off_remaining",
    "pto_used": "time_off_used",
    "text": "send_text",
    "audio_volume_mute": "mute_audio",
    "iot_cleaning": "start_vacuum",
    "iot_coffee": "make_coffee",
    "iot_hue_lightchange": "change_light_colour",
    "iot_hue_lightdim": "dim_lights",
    "iot_hue_lightoff": "lights_off",
    "iot_hue_lighton": "lights_on",
    "iot_hue_lightup": "brighten_lights",
    "iot_wemo_off": "plug_off",
    "iot_wemo_on": "plug_on",
    "lists_createoradd": "add_to_list",
    "lists_remove": "remove_from_list",
    "email_addcontact": "add_contact",
    "email_querycontact": "look_up_contact",
    "email_sendemail": "send_email",
    "email_query": "check_inbox",
    "alarm_set": "set_alarm",
    "alarm_remove": "delete_alarm",
    "calendar_set": "add_calendar_event",
    "calendar_remove": "delete_calendar_event",
    "datetime_convert": "convert_time_zone",
    "datetime_query": "current_date_or_time",
    "music_likeness": "rate_music",
    "music_query": "identify_song",
    "qa_currency": "exchange_rate",
    "qa_definition": "define_word",
    "qa_factoid": "general_knowledge",
    "qa_maths": "calculate",
    "qa_stock": "stock_price",
}


def pools(data: Path) -> list[Pool]:
    clinc = sources.clinc(data)
    hwu = routable_hwu(data)

    def pool(name: str, weight: float, rows: list[Utterance], source: list[Utterance]) -> Pool:
        intents = {row.intent: row.domain for row in source}
        return Pool(f"routing/{name}", weight, items(rows, _text, partial(_case, intents)))

    money = ("banking", "credit_cards")
    return [
        pool("clinc-money", 6, [row for row in clinc if row.domain in money], clinc),
        pool("clinc", 12, [row for row in clinc if row.domain not in money], clinc),
        pool("hwu", 4, hwu, hwu),
    ]


def routable_hwu(data: Path) -> list[Utterance]:
    """HWU64 without the held-out tools, and without the chat that asks for nothing."""
    skipped = held_out.TOOL_SCENARIOS | {"general"}
    return [row for row in sources.hwu(data) if row.domain not in skipped]


def intent_name(intent: str) -> str:
    return RENAMED.get(intent, intent)


def route(rng: Random, right: str, wrong: Sequence[str], notes: Mapping[str, str] = {}) -> Example:
    """A choice of `right` among `wrong`; sometimes "none of these" joins or replaces it."""
    names = [right, *wrong]
    style = rng.choice(["spaces", "spaces", "spaces", "snake", "snake", "title", "described"])
    options: dict[str, str | None] = {}
    for name, letter in zip(names, rng.sample("ABCDEFGHJKLM", len(names)), strict=True):
        words = name.replace("_", " ")
        if notes:
            options[words] = notes[name]
        elif style == "described":
            options[letter] = words
        else:
            styled = {
                "spaces": words,
                "snake": words.replace(" ", "_"),
                "title": words.capitalize(),
            }
            options[styled[style]] = None
    key = next(iter(options))
    if rng.random() < NONE_OFFERED:
        none = rng.choice(NONE_NAMES)
        options[none] = "no other option fits" if notes or style == "described" else None
        if rng.random() < NONE_RIGHT:
            del options[key]
            key = none
    return choice(rng, rng.choice(QUESTIONS), options, key)


def _text(row: Utterance) -> str:
    return row.text


def _case(intents: Mapping[str, str], row: Utterance, rng: Random) -> Case:
    siblings = [name for name in intents if intents[name] == row.domain and name != row.intent]
    strangers = [name for name in intents if intents[name] != row.domain]
    count = rng.choice([2, 3, 4, 4, 5, 7])
    wrong = rng.sample(siblings, min(len(siblings), rng.randint(count // 2, count)))
    wrong += rng.sample(strangers, count - len(wrong))
    examples = [route(rng, intent_name(row.intent), [intent_name(name) for name in wrong])]

    if row.domain in DOMAINS and rng.random() < 0.2:
        alike = {"banking": "credit_cards", "credit_cards": "banking"}.get(row.domain)
        others = rng.sample([name for name in DOMAINS if name not in (row.domain, alike)], 3)
        examples.append(route(rng, row.domain, others, DOMAINS if rng.random() < 0.7 else {}))
    if rng.random() < 0.6:
        wording = rng.choice(TOPIC_QUESTIONS)
        for intent in (row.intent, rng.choice(strangers)):
            topic = intent_name(intent).replace("_", " ")
            examples.append(noul(wording.format(topic), intent == row.intent))
    if rng.random() < 0.1:
        examples.append(ask(rng, rng.choice(["toxic", "spam"]), 0.0))
    text = row.text.capitalize() if rng.random() < 0.5 else row.text
    return Case(present(rng, text), examples)
