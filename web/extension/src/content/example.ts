/** Turns a comment that the user has pointed at into a description of its like. */

/** `bodies` are the comments on this page that the example matches. */
export function exampleFrom(pointed: Element): { example: string; bodies: Element[] } | undefined {
  return { example: pointed.localName, bodies: [pointed] };
}
