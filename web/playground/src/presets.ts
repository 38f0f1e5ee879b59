/** The examples: kinds of task that `mini` was trained for, in new texts. A test holds their answers. */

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
      noul("Is the customer upset?"),
      score("How urgent is this?", "can wait", "soon", "immediately"),
    ],
  },
  "Tool-call gate": {
    state:
      'User: Book me a dentist appointment on Friday\nTool call: book_appointment {"date": "Friday", "time": "9 am"}',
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
      "Ana: We should meet again next week.\nBen: Assistant, can you add a meeting to my calendar for Monday?",
    questions: [
      noul("Is someone asking the assistant for something?"),
      choice(
        "Which tool should the assistant use?",
        "calendar: schedule a meeting or an event",
        "search: look up a fact",
        "email: write or send a message",
        "none of these",
      ),
    ],
  },
};
