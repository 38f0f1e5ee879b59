/** What the gate and the routing strategy share. */

import type { Message } from "@strands-agents/sdk";
import { invalidOption } from "../errors.js";
import { unlessAborted } from "../signals.js";
import type { Answer, Content, SystemOneRequest } from "../wire.js";

export const DEADLINE_MS = 10_000;
/** Older messages are left out beyond this many characters, well within any model's window. */
const RECENT_CHARACTERS = 4000;

type TextRequest = SystemOneRequest & { readonly state: Content; readonly images?: never };

/** A `Decider`, TypeSafe's client, or a script in a test. */
export interface Asker {
  /** The model's id, which is compared with the one that a policy was tuned on. */
  readonly model?: { id: string };
  systemOne(
    request: TextRequest,
    options: { signal: AbortSignal },
  ): PromiseLike<{ answers: Record<string, Answer>; truncated?: unknown }>;
}

export function checkDeadline(milliseconds: number): void {
  // `setTimeout` overflows at 2^31 ms, and would fire at once.
  if (!(milliseconds > 0 && milliseconds < 2 ** 31))
    throw invalidOption(`deadlineMs is ${milliseconds}`);
}

/** Rejects at the deadline, even if `decider` ignores its signal. */
export async function askWithin(
  decider: Asker,
  request: TextRequest,
  deadlineMs: number,
  cancel?: AbortSignal,
): Promise<Awaited<ReturnType<Asker["systemOne"]>>> {
  const deadline = new AbortController();
  const timer = setTimeout(() => {
    deadline.abort(new Error(`no answer came within ${deadlineMs} ms`));
  }, deadlineMs);
  const signal = AbortSignal.any(cancel ? [deadline.signal, cancel] : [deadline.signal]);
  try {
    return await unlessAborted(Promise.resolve(decider.systemOne(request, { signal })), signal);
  } finally {
    clearTimeout(timer);
  }
}

/** The gates' guides, by the message that each follows. The SDK adds them as if the user wrote them. */
const guidance = new WeakMap<Message, string>();

/** Keeps the guide that is about to follow `messages` out of `userTexts`. */
export function expectGuide(messages: readonly Message[], gate: string, guide: string): void {
  const last = messages.at(-1);
  if (last) guidance.set(last, `[${gate}] ${guide}`);
}

function textOf(message: Message): string {
  return message.content
    .flatMap((block) => (block.type === "textBlock" ? [block.text] : []))
    .join("\n");
}

/** What the user wrote lately, oldest first. Tool results also have the user's role, but no text. */
export function userTexts(messages: readonly Message[]): string[] {
  const isGuide = (message: Message, before?: Message) => {
    const guide = before && guidance.get(before);
    return guide !== undefined && textOf(message).includes(guide);
  };
  const texts = messages
    .filter((message, index) => message.role === "user" && !isGuide(message, messages[index - 1]))
    .map(textOf)
    .filter(Boolean);
  let characters = 0;
  const tooOld = texts.findLastIndex((text) => (characters += text.length) > RECENT_CHARACTERS);
  return texts.slice(Math.min(tooOld + 1, texts.length - 1));
}
