/** What is drawn over a post. It takes no room, so the page's layout stays as it was. */

import { describe, type Verdict } from "../core/verdict.js";
import type { Part } from "./reader.js";
import { restyle } from "./restyle.js";
import { make, sealedHost } from "./shadow.js";

/** What the pill needs beside a post's last word, in pixels. With less it goes below. */
const PILL_WIDTH = 260;
const PILL_HEIGHT = 19;
/** A blurred post needs no more of its text than fills a screen. */
const MAX_GHOST_CHARACTERS = 3000;
/** In one second. */
const MAX_EVICTIONS = 20;

export interface CoverActions {
  toggle(): void;
  wrong(): void;
}

interface Sheet {
  host: HTMLElement;
  /** The text again, blurred. The real text is hidden, so that no screen reader reads it. */
  ghost: HTMLElement;
}

export class Cover {
  readonly #sheets: Sheet[] = [];
  readonly #pill = make("span", "pill");
  readonly #toggle = make("button", "toggle");
  readonly #wrong = make("button", "wrong");
  readonly #actions: CoverActions;
  #undo: (() => void)[] = [];
  #evictions: number[] = [];

  constructor(actions: CoverActions) {
    this.#actions = actions;
    this.#wrong.dataset.text = "This was wrong";
    this.#pill.append(this.#toggle, this.#wrong);
    onPress(this.#toggle, actions.toggle.bind(actions));
    onPress(this.#wrong, actions.wrong.bind(actions));
  }

  show(parts: readonly Part[], verdict: Verdict, revealed: boolean): void {
    const covered = verdict.action !== "badge" && !revealed;
    this.#restore();
    if (this.#isRefused()) return;
    // Everything is measured before anything is changed, so the page is laid out once.
    const measured = parts.map((part) => ({ part, ...measure(part) }));
    for (const [index, { part, box, end, isStatic, spared }] of measured.entries()) {
      const { host, ghost } = (this.#sheets[index] ??= this.#makeSheet(index === 0));
      if (isStatic) this.#undo.push(restyle(part.element, "positioned"));
      if (covered) {
        this.#undo.push(restyle(part.element, "hidden"));
        for (const other of spared) this.#undo.push(restyle(other, "spared"));
      }
      ghost.hidden = !covered;
      ghost.dataset.text =
        verdict.action === "blur" ? part.text.slice(0, MAX_GHOST_CHARACTERS) : "";
      Object.assign(ghost.style, box);
      if (index === 0) Object.assign(this.#pill.style, covered ? pillOn(box) : end);
      if (host.parentNode !== part.anchor) part.anchor.append(host);
    }
    for (const { host } of this.#sheets.splice(parts.length)) host.remove();
    this.#label(verdict, covered);
  }

  remove(): void {
    this.#restore();
    for (const { host } of this.#sheets) host.remove();
  }

  /** Whether the page takes the cover off as fast as it is put on. Then the post stays open. */
  #isRefused(): boolean {
    if (this.#evictions.length >= MAX_EVICTIONS) return true;
    if (this.#sheets.some(({ host }) => !host.parentNode)) {
      const now = performance.now();
      this.#evictions = [...this.#evictions.filter((at) => now - at < 1000), now];
    }
    return false;
  }

  #label(verdict: Verdict, covered: boolean): void {
    const [toggle, reason] = [this.#toggle, describe(verdict)];
    if (verdict.action === "badge") {
      toggle.dataset.text = reason;
      toggle.ariaLabel = `Post marked: ${reason}`;
    } else if (covered) {
      toggle.dataset.text = `${verdict.action === "hide" ? "Hidden" : verdict.name} · Show`;
      toggle.ariaLabel = `Post covered: ${reason}. Show it`;
    } else {
      toggle.dataset.text = `${reason} · Cover`;
      toggle.ariaLabel = `Post shown: ${reason}. Cover it`;
    }
    toggle.ariaExpanded = verdict.action === "badge" ? null : String(!covered);
    this.#wrong.hidden = covered || !verdict.judged;
  }

  #makeSheet(first: boolean): Sheet {
    const ghost = make("span", "ghost");
    ghost.ariaHidden = "true";
    onPress(ghost, this.#actions.toggle.bind(this.#actions));
    return { ghost, host: sealedHost(ghost, ...(first ? [this.#pill] : [])) };
  }

  #restore(): void {
    for (const undo of this.#undo.splice(0)) undo();
  }
}

type Place = Record<"top" | "left" | "right", string>;

function pillOn({ top, left }: Place): Place {
  return { top, left, right: "auto" };
}

/** Where the text lies in its element, and where the pill goes when the text is shown. */
function measure({ element, first, last, others }: Part): {
  box: Place & { height: string };
  end: Place;
  isStatic: boolean;
  spared: Element[];
} {
  const [outer, style] = [element.getBoundingClientRect(), getComputedStyle(element)];
  const [top, left] = [outer.top + element.clientTop, outer.left + element.clientLeft];
  const [head = outer, tail = outer] = [linesOf(first).at(0), linesOf(last).at(-1)];
  const px = (length: number) => `${length}px`;
  const clips = style.overflow !== "visible";
  const edge = (clips ? element : (element.parentElement ?? element)).getBoundingClientRect().right;
  const bottom = Math.min(tail.bottom, outer.bottom) - top;
  const fits = edge - tail.right >= PILL_WIDTH && tail.bottom <= outer.bottom + 1;
  return {
    box: {
      top: px(head.top - top),
      height: px(bottom - (head.top - top)),
      left: style.paddingLeft,
      right: style.paddingRight,
    },
    end: fits
      ? { top: px(tail.top - top), left: px(tail.right - left + 8), right: "auto" }
      : { top: px(clips ? bottom - PILL_HEIGHT : bottom), left: "auto", right: "0" },
    isStatic: style.position === "static",
    // Text that is slotted into one of them would take on its visibility.
    spared: others.filter(
      (other) => getComputedStyle(other).visibility === "visible" && !other.querySelector("slot"),
    ),
  };
}

function linesOf(text: Text): DOMRect[] {
  const range = new Range();
  range.selectNodeContents(text);
  return Array.from(range.getClientRects());
}

/** The page does not hear of it, so a post that is one big link is not followed. */
function onPress(element: HTMLElement, action: () => void): void {
  element.addEventListener("click", (event) => {
    event.preventDefault();
    event.stopPropagation();
    if (event.isTrusted) action();
  });
  for (const type of ["keydown", "keyup"] as const) {
    element.addEventListener(type, (event) => {
      if (event.key === "Enter" || event.key === " ") event.stopPropagation();
    });
  }
}
