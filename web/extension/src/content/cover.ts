/** What is drawn over a post. It takes no room, so the page's layout stays as it was. */

import type { Standing } from "../core/site-rules.js";
import { describe, type Verdict } from "../core/verdict.js";
import { parentOf } from "./elements.js";
import type { Found } from "./finder.js";
import { measurePicture, measureText, pillOn } from "./placement.js";
import type { Part } from "./reader.js";
import { restyle } from "./restyle.js";
import { make, onPress, sealedHost } from "./shadow.js";

/** A blurred post needs no more of its text than fills a screen. */
const MAX_GHOST_CHARACTERS = 3000;
/** In one second. */
const MAX_EVICTIONS = 20;

export interface CoverActions {
  toggle(): void;
  wrong(): void;
  setStanding(standing: Standing | undefined): void;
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
  readonly #wrong = make("button", "more");
  readonly #showAuthor = make("button", "more");
  readonly #coverAuthor = make("button", "more");
  readonly #actions: CoverActions;
  #undo: (() => void)[] = [];
  #evictions: number[] = [];
  #isByAuthor = false;

  constructor(actions: CoverActions) {
    this.#actions = actions;
    this.#wrong.dataset.text = "This was wrong";
    this.#showAuthor.dataset.text = "Always show author";
    this.#pill.append(this.#toggle, this.#wrong, this.#showAuthor, this.#coverAuthor);
    onPress(this.#toggle, actions.toggle.bind(actions));
    onPress(this.#wrong, actions.wrong.bind(actions));
    onPress(this.#showAuthor, actions.setStanding.bind(actions, "shown"));
    onPress(this.#coverAuthor, () => {
      actions.setStanding(this.#isByAuthor ? undefined : "covered");
    });
  }

  show(found: Found, verdict: Verdict, revealed: boolean): void {
    const covered = verdict.action !== "badge" && !revealed;
    this.#restore();
    if (this.#isRefused()) return;
    if ("address" in found) this.#layOnPicture(found.parts[0].element, verdict, covered);
    else this.#layOnText(found.parts, verdict, covered);
    this.#label("address" in found ? "Picture" : "Post", verdict, covered);
    this.#labelAuthor(covered ? undefined : found.author, verdict);
  }

  remove(): void {
    this.#restore();
    for (const { host } of this.#sheets) host.remove();
  }

  #layOnText(parts: readonly Part[], verdict: Verdict, covered: boolean): void {
    // Everything is measured before anything is changed, so the page is laid out once.
    const measured = parts.map((part) => ({ part, ...measureText(part) }));
    for (const [index, { part, box, end, isStatic, spared }] of measured.entries()) {
      const { host, ghost } = this.#sheet(index);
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
  }

  /** A picture can have no children, so its cover is a sibling. */
  #layOnPicture(picture: Element, { action }: Verdict, covered: boolean): void {
    const { host, ghost } = this.#sheet(0);
    const parent = parentOf(picture);
    // One that is out of the flow would move, and has the same containing block as its cover anyway.
    const inFlow = !/absolute|fixed/.test(getComputedStyle(picture).position);
    if (parent && inFlow && getComputedStyle(parent).position === "static") {
      this.#undo.push(restyle(parent, "positioned"));
    }
    if (covered) this.#undo.push(restyle(picture, action === "blur" ? "blurred" : "hidden"));
    if (host.parentNode !== picture.parentNode) picture.parentNode?.append(host);
    const box = measurePicture(picture, host);
    ghost.hidden = !covered;
    Object.assign(ghost.style, box);
    Object.assign(this.#pill.style, pillOn(box));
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

  #label(noun: string, verdict: Verdict, covered: boolean): void {
    const [toggle, reason] = [this.#toggle, describe(verdict)];
    if (verdict.action === "badge") {
      toggle.dataset.text = reason;
      toggle.ariaLabel = `${noun} marked: ${reason}`;
    } else if (covered) {
      toggle.dataset.text = `${verdict.action === "hide" ? "Hidden" : verdict.name} · Show`;
      toggle.ariaLabel = `${noun} covered: ${reason}. Show it`;
    } else {
      toggle.dataset.text = `${reason} · Cover`;
      toggle.ariaLabel = `${noun} shown: ${reason}. Cover it`;
    }
    toggle.ariaExpanded = verdict.action === "badge" ? null : String(!covered);
    this.#wrong.hidden = covered || !verdict.judged;
  }

  #labelAuthor(author: string | undefined, { byAuthor = false }: Verdict): void {
    this.#isByAuthor = byAuthor;
    const covering = byAuthor ? "Stop covering" : "Always cover";
    this.#showAuthor.hidden = this.#coverAuthor.hidden = !author;
    this.#showAuthor.ariaLabel = `Always show author: ${author ?? ""}`;
    this.#coverAuthor.dataset.text = `${covering} author`;
    this.#coverAuthor.ariaLabel = `${covering} author: ${author ?? ""}`;
  }

  #sheet(index: number): Sheet {
    return (this.#sheets[index] ??= this.#makeSheet(index === 0));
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
