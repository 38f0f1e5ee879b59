import STYLE from "./cover.css?inline";
import { ours } from "./elements.js";
import { MARK } from "./restyle.js";

/**
 * An element whose contents the page can neither read nor style. It is a plain span, because a
 * page that defined a custom element's name could reach its shadow root.
 */
export function sealedHost(...children: Element[]): HTMLElement {
  const [host, style] = [document.createElement("span"), document.createElement("style")];
  style.textContent = STYLE;
  host.attachShadow({ mode: "closed" }).append(style, ...children);
  host.toggleAttribute(MARK);
  ours.add(host);
  return host;
}

export function make(tag: "span" | "button", className: string): HTMLElement {
  return Object.assign(document.createElement(tag), { className });
}

/** The page does not hear of the press, so a post that is one big link is not followed. */
export function onPress(element: HTMLElement, action: () => void): void {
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
