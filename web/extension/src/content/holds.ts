/** What an element is or has inside it, as a sum of these bits. */
export const Holds = {
  /** A sure byline, which no post's body has in it. */
  byline: 1 << 0,
  post: 1 << 1,
  /** Several posts side by side, each with a sure byline. */
  thread: 1 << 2,
  /** An element that is named as text. */
  text: 1 << 3,
  heading: 1 << 4,
  headline: 1 << 5,
  /** An `h1`. */
  title: 1 << 6,
  picture: 1 << 7,
  /** A body that the user's example matches. */
  example: 1 << 8,
  main: 1 << 9,
  /** An element that is named as a post's body. */
  body: 1 << 10,
  /** Several items side by side that may be posts, though their bylines are only guesses. */
  series: 1 << 11,
} as const;
