/** The examples. `mini` was not trained on them, and a browser test holds it to the right answers. */

import type { Draft } from "./questions.js";

export interface Preset {
  state: string;
  questions: Draft[];
}

const noul = (instructions: string): Draft => ({ type: "noul", instructions, items: "" });
const listing =
  (type: Draft["type"]) =>
  (instructions: string, ...items: string[]): Draft => ({
    type,
    instructions,
    items: items.join("\n"),
  });
const [choice, score] = [listing("choice"), listing("score")];

export const PRESETS: Record<string, Preset> = {
  "Ticket routing": {
    state: "You charged my card twice for one invoice. Refund me right now, this is urgent!",
    questions: [
      choice(
        "Which team should handle this?",
        "billing: payments, invoices and refunds",
        "technical: bugs and outages",
        "none of these",
      ),
      noul("Is the customer in a hurry?"),
      score("How angry is the customer?", "calm", "annoyed", "furious"),
    ],
  },
  "Tool-call gate": {
    state:
      'User: Book me a table for Friday\nTool call: book_table {"date": "Friday", "time": "7 pm"}',
    questions: [noul("Did the user state the date?"), noul("Did the user state the time?")],
  },
  Moderation: {
    state: "Nobody asked for your opinion, you clueless idiot.",
    questions: [
      noul("Is this an insult?"),
      noul("Is this spam?"),
      score("How toxic is this?", "harmless", "rude", "hateful or violent"),
    ],
  },
  "Meeting listener": {
    state:
      "Ana: The launch is on track.\nBen: Assistant, can you put the review in my calendar for Monday?",
    questions: [
      noul("Is someone asking the assistant for something?"),
      choice(
        "What is wanted?",
        "add calendar event",
        "look up a fact",
        "send an email",
        "none of these",
      ),
    ],
  },
};
