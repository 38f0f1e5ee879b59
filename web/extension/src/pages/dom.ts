/** What the extension's pages share. Strings become text, never markup. */

import { messageOf } from "decider-wgpu/internal";

export function h<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Partial<Omit<HTMLElementTagNameMap[Tag], "innerHTML" | "outerHTML">> = {},
  ...children: (Node | string | false)[]
): HTMLElementTagNameMap[Tag] {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child !== false));
  return made;
}

export function byId<T extends HTMLElement>(id: string, type: new () => T): T {
  const found = document.getElementById(id);
  if (found instanceof type) return found;
  throw new Error(`the page has no #${id}`);
}

export function say(id: string, text: string): void {
  byId(id, HTMLElement).textContent = text;
}

/** A handler of the user's action. A failure is shown under its control until the next action. */
export function acting(work: () => unknown): (event?: Event) => void {
  return (event) => {
    if (event?.type === "submit") event.preventDefault();
    say("problem", "");
    // The lists are redrawn at each change, so the message stays outside them.
    const field = event?.target instanceof Element && event.target.closest("section > *");
    void reporting(work, field || undefined);
  };
}

async function reporting(work: () => unknown, field?: Element): Promise<void> {
  try {
    await work();
  } catch (error) {
    field?.after(byId("problem", HTMLElement));
    say("problem", messageOf(error));
    byId("problem", HTMLElement).scrollIntoView({ block: "nearest" });
  }
}

/** Draws now, and whenever one of `sources` changes. */
export function drawOn(
  sources: { watch(listener: () => void): void }[],
  draw: () => Promise<void>,
): void {
  let last = reporting(draw);
  const again = () => {
    last = last.then(() => reporting(draw));
  };
  for (const source of sources) source.watch(again);
}

/** Replaces a list's items, and leaves the focus on the control with the same label. */
export function refill(list: HTMLElement, items: HTMLElement[]): void {
  const focused = list.contains(document.activeElement) && document.activeElement?.ariaLabel;
  list.replaceChildren(...items);
  const controls = Array.from(list.querySelectorAll<HTMLElement>("[aria-label]"));
  controls.find(({ ariaLabel }) => ariaLabel === focused)?.focus();
}

export function megabytes(bytes: number): string {
  return `${Math.round(bytes / 1e6).toLocaleString("en")} MB`;
}

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}
