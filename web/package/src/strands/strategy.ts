import type { RoutingCandidate, RoutingContext, RoutingStrategy } from "@strands-agents/sdk";
import { invalidOption } from "../errors.js";
import { choice } from "../questions.js";
import type { Content } from "../wire.js";
import { askWithin, checkDeadline, DEADLINE_MS, userTexts, type Asker } from "./ask.js";

export interface StrategyOptions {
  decider: Asker;
  instructions?: Content;
  /** Below this confidence, the stronger of the top two is taken. By default 0.5. */
  minConfidence?: number;
  /** How long the decider may take before the strongest candidate is taken. By default 10,000. */
  deadlineMs?: number;
  /** Called when the decider fails or is late. The strongest candidate is then taken. */
  onError?: (error: unknown) => void;
}

/**
 * Routes on the user's latest message. List the router's candidates weakest first, each with a
 * name and a description. After a model fails, the strongest that has not failed is tried.
 */
export class DeciderStrategy implements RoutingStrategy {
  readonly #options: StrategyOptions;

  constructor(options: StrategyOptions) {
    checkDeadline(options.deadlineMs ?? DEADLINE_MS);
    this.#options = options;
  }

  async select({
    candidates,
    attempts,
    messages,
  }: RoutingContext): Promise<RoutingCandidate | undefined> {
    const { decider, minConfidence = 0.5, deadlineMs = DEADLINE_MS, onError } = this.#options;
    const { instructions = "Which is the least capable model that can handle this well?" } =
      this.#options;
    if (attempts.length) {
      return candidates.findLast(
        (one) => !attempts.some((tried) => tried.candidate === one && tried.exception),
      );
    }
    const options = new Map(
      candidates.map(({ name = "", description }) => [name, description ?? null]),
    );
    if (options.has("") || options.size < candidates.length) {
      throw invalidOption("every routing candidate needs a name of its own");
    }
    // TypeSafe's client takes no Map, so one is passed only where an object would lose the order.
    const object = Object.fromEntries(options);
    const inOrder = Object.keys(object).join("\0") === [...options.keys()].join("\0");
    try {
      const request = {
        state: userTexts(messages).at(-1) ?? "",
        questions: { model: choice(instructions, inOrder ? object : options) },
      };
      const answer = (await askWithin(decider, request, deadlineMs)).answers.model;
      if (answer?.type !== "choice") throw new Error("the decider gave no choice");
      const odds = ({ name = "" }: RoutingCandidate) => answer.probabilities[name] ?? 0;
      const ranked = candidates.toSorted((first, second) => odds(second) - odds(first));
      const top = ranked.slice(0, answer.confidence < minConfidence ? 2 : 1);
      return candidates.findLast((candidate) => top.includes(candidate));
    } catch (error) {
      onError?.(error);
      return candidates.at(-1);
    }
  }
}
