/**
 * A link that restores a request. The request is JSON in base64url in the fragment, which a browser
 * never sends to a server.
 */

import { plainAddress, type Choice } from "./choice.js";
import type { Draft } from "./questions.js";
import { choiceOf, draftOf, list, optional, text, versioned } from "./shapes.js";

const FORMAT_VERSION = 1;
const PREFIX = "#request=";
/** Firefox opens no URL over a megabyte. */
const MAX_LENGTH = 1_000_000;

export interface Linked {
  state: string;
  questions: Draft[];
  choice?: Choice;
}

export function linkTo({ state, questions, choice }: Linked): string {
  // The device is left to whoever opens the link, who may not have this one.
  const shared = choice && { ...choice, device: "auto" };
  const json = JSON.stringify({ format_version: FORMAT_VERSION, state, questions, choice: shared });
  const bytes = new TextEncoder().encode(json);
  const address = plainAddress().href + PREFIX;
  if (address.length + (bytes.length * 4) / 3 > MAX_LENGTH) {
    throw new Error("This request is too long for a link. Copy it as JSON.");
  }
  const base64 = btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
  return address + base64.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}

export function hasLink(): boolean {
  return location.hash.startsWith(PREFIX);
}

/** Reads the request in the address, or throws. It is removed, or a reload would undo later edits. */
export function takeLink(): Linked {
  const encoded = location.hash.slice(PREFIX.length);
  history.replaceState(null, "", plainAddress());
  const { state, questions, choice } = versioned(decode(encoded), FORMAT_VERSION);
  return {
    state: text(state),
    questions: list(questions, draftOf),
    choice: optional(choice, choiceOf),
  };
}

function decode(base64url: string): string {
  try {
    const binary = atob(base64url.replaceAll("-", "+").replaceAll("_", "/"));
    const bytes = Uint8Array.from(binary, (character) => character.charCodeAt(0));
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch (cause) {
    throw new Error("it is damaged or cut short", { cause });
  }
}
