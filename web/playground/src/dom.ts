/** The element that `selector` finds, which the page is known to hold. */
export function find<T extends Element>(
  type: new () => T,
  selector: string,
  within: ParentNode = document,
): T {
  const found = within.querySelector(selector);
  if (!(found instanceof type)) throw new Error(`the page has no ${selector}`);
  return found;
}

/** A new element. Strings become text, never markup. */
export function element(
  tag: string,
  className: string,
  ...children: (Node | string)[]
): HTMLElement {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/** A new button that does not submit its form. */
export function button(label: string, onClick: () => unknown, className = ""): HTMLButtonElement {
  const made = element("button", className, label) as HTMLButtonElement;
  made.type = "button";
  made.onclick = onClick;
  return made;
}

/** Puts `text` into the element that `selector` finds. */
export function say(selector: string, text: string): void {
  find(HTMLElement, selector).textContent = text;
}
