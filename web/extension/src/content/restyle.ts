/**
 * Changes how the page's elements look without touching their attributes: by an animation that has
 * ended and holds its last frame. Cancelling it restores the element, whatever the page did since.
 */

/** Later ones win. None changes the layout. */
const STYLES = {
  /** Replies and editors inside a hidden element. */
  spared: { visibility: "visible" },
  /** So that a cover can be laid over it. */
  positioned: { position: "relative" },
  veiled: { filter: "blur(5px)" },
  /** For a picture, which a veil would leave recognisable. */
  blurred: { filter: "blur(28px)", clipPath: "inset(0)" },
  /** What the user has pointed at. */
  outlined: { outline: "2px solid #6f8bff" },
  /** This hides it from screen readers, the keyboard and find-in-page too. */
  hidden: { visibility: "hidden" },
} satisfies Record<string, Keyframe>;

/** On the animations, and as an attribute on the covers. */
export const MARK = "data-decider";

type Style = keyof typeof STYLES;

const restyled = new WeakMap<Element, { styles: Style[]; animation?: Animation }>();

/** Returns a function that takes the style off again. */
export function restyle(element: Element, style: Style): () => void {
  const state = restyled.get(element) ?? { styles: [] };
  restyled.set(element, state);
  const apply = () => {
    const frame: Keyframe = {};
    for (const [name, values] of Object.entries(STYLES)) {
      if (state.styles.includes(name as Style)) Object.assign(frame, values);
    }
    state.animation?.cancel();
    if (!state.styles.length) return;
    state.animation = element.animate([frame, frame], { fill: "forwards", id: MARK });
    state.animation.persist();
  };
  state.styles.push(style);
  apply();
  return () => {
    state.styles.splice(state.styles.indexOf(style), 1);
    apply();
  };
}

/** Firefox ends a content script without warning when the extension is updated. */
export function clearLeftovers(): void {
  for (const animation of document.getAnimations()) if (animation.id === MARK) animation.cancel();
  document.querySelectorAll(`span[${MARK}]:empty`).forEach((host) => {
    host.remove();
  });
}
