/** What the extension and the playground share with the package. Any release may change it. */

export { digest } from "./digest.js";
export { messageOf } from "./errors.js";
export { PendingCalls } from "./pending.js";
