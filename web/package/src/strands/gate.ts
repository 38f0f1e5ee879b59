import {
  InterventionActions,
  InterventionHandler,
  type BeforeInvocationEvent,
  type BeforeModelCallEvent,
  type BeforeToolCallEvent,
  type Message,
} from "@strands-agents/sdk";
import { invalidOption, messageOf } from "../errors.js";
import { loadPolicy, type PolicyOptions } from "../policy/file.js";
import { signal } from "../policy/tiers.js";
import type { Answer, Content, JsonValue, Question, Questions } from "../wire.js";
import {
  askWithin,
  checkDeadline,
  DEADLINE_MS,
  expectGuide,
  userTexts,
  type Asker,
} from "./ask.js";

/** Mildest first. Of the rules that match, the strictest decides. */
const ACTIONS = ["proceed", "confirm", "guide", "deny"] as const;

export type Action = (typeof ACTIONS)[number];

/** A rule matches when the answer's `signal` is within its bounds, `atLeast` and `below`. */
export interface GateRule<Name extends string = string> {
  question: Name;
  option?: string | null;
  atLeast?: number;
  below?: number;
  action: Exclude<Action, "proceed">;
  /** The text that the agent is given or, with `confirm`, that the person is asked. */
  message: string;
}

export interface GateInput {
  /** The user's latest messages, oldest first. */
  user: string[];
  /** The proposed call; absent before a model call. */
  call?: { name: string; input: JsonValue };
  /** The whole conversation. An agent's own words can make an invented argument look stated. */
  messages: readonly Message[];
}

export interface GateDecision {
  action: Action;
  message: string;
  answers?: Record<string, Answer>;
  /** Present when `onFailure` decided. */
  error?: unknown;
}

export interface GateOptions<Asked extends Questions = Questions> {
  decider: Asker;
  /** The names of the tools to gate, or `"model"` to gate each call of the language model. */
  gates: readonly string[] | "model";
  questions: Asked;
  rules: readonly GateRule<keyof Asked & string>[];
  /** What happens when the decider fails, is late, or cannot read the whole state. */
  onFailure: Exclude<Action, "guide">;
  /** How long the decider may take before `onFailure` applies. By default 10,000. */
  deadlineMs?: number;
  /** Guides in one invocation, after which the gate denies. By default 2. */
  maxGuides?: number;
  /** What the decider reads. By default, the user's messages and the proposed call. */
  state?: (input: GateInput) => Content;
  onDecision?: (decision: GateDecision) => void;
  /** The handler's name. Each of an agent's gates needs its own. */
  name?: string;
}

export interface PolicyGateOptions
  extends Omit<GateOptions, "questions" | "rules">, Pick<PolicyOptions, "onWarning"> {
  /** The action when a rule's `act` threshold is reached. By default `"deny"`. */
  act?: GateRule["action"];
  /** The action when only its `note` threshold is reached. By default `"proceed"`. */
  note?: Action;
  /** The names of the rules to apply. By default, all of them. */
  only?: readonly string[];
  /** Each rule's message, by the rule's name. */
  messages?: Readonly<Record<string, string>>;
}

type ToolAction = Awaited<ReturnType<InterventionHandler["beforeToolCall"]>>;
type ModelAction = Awaited<ReturnType<InterventionHandler["beforeModelCall"]>>;

/** An intervention handler that puts typed questions to a decider before an agent acts. */
export class DeciderGate<const Asked extends Questions = Questions> extends InterventionHandler {
  readonly name: string;
  readonly #options: GateOptions<Asked>;
  /** How many guides each invocation has been given. */
  readonly #guides = new WeakMap<object, number>();

  constructor(options: GateOptions<Asked>) {
    super();
    check(options);
    this.name = options.name ?? "decider-gate";
    this.#options = options;
  }

  /** A gate on the questions and thresholds of a file that `decider-wgpu tune` wrote. */
  static fromPolicy(file: string | object, options: PolicyGateOptions): DeciderGate {
    const { act = "deny", note = "proceed", messages = {}, onWarning, decider } = options;
    const policy = loadPolicy(file, { model: decider.model, onWarning });
    const { only = policy.rules.map(({ name }) => name) } = options;
    const unknown = only.find((name) => !policy.rules.some((rule) => rule.name === name));
    if (unknown !== undefined) throw invalidOption(`the policy has no rule named "${unknown}"`);
    const chosen = policy.rules.filter(({ name }) => only.includes(name));
    const asked = Object.entries(policy.questions).filter(([name]) =>
      chosen.some(({ question }) => question === name),
    );
    const rules = chosen.flatMap(({ name, question, option, ...thresholds }) => {
      const message =
        (Object.hasOwn(messages, name) ? messages[name] : undefined) ??
        `The rule "${name}" applies.`;
      const tiers = [
        [act, thresholds.act, undefined],
        [note, thresholds.note, thresholds.act],
      ] as const;
      return tiers.flatMap(([action, atLeast, below]) =>
        action === "proceed" || atLeast === null || atLeast >= (below ?? Infinity)
          ? []
          : [{ question, option, atLeast, below: below ?? undefined, action, message }],
      );
    });
    return new DeciderGate({ ...options, questions: Object.fromEntries(asked), rules });
  }

  /** Resets the count of guides, because a caller may reuse one state object for several invocations. */
  override beforeInvocation(
    event: BeforeInvocationEvent,
  ): ReturnType<InterventionHandler["beforeInvocation"]> {
    this.#guides.delete(event.invocationState);
    return InterventionActions.proceed();
  }

  override async beforeToolCall(event: BeforeToolCallEvent): Promise<ToolAction> {
    const { gates } = this.#options;
    const { name, input } = event.toolUse;
    if (gates === "model" || !gates.includes(name)) return InterventionActions.proceed();
    const { action, message } = await this.#decide(event, { name, input });
    return action === "proceed"
      ? InterventionActions.proceed()
      : InterventionActions[action](message);
  }

  override async beforeModelCall(event: BeforeModelCallEvent): Promise<ModelAction> {
    if (this.#options.gates !== "model") return InterventionActions.proceed();
    const { action, message } = await this.#decide(event);
    if (action === "proceed") return InterventionActions.proceed();
    if (action !== "guide") return InterventionActions.deny(message);
    expectGuide(event.agent.messages, this.name, message);
    return InterventionActions.guide(message);
  }

  async #decide(
    event: BeforeToolCallEvent | BeforeModelCallEvent,
    call?: GateInput["call"],
  ): Promise<GateDecision> {
    const { onFailure, maxGuides = 2, onDecision } = this.#options;
    let decision = await this.#judge(event.agent, call).catch((error: unknown): GateDecision => {
      return {
        action: onFailure,
        message: `The check could not be made: ${messageOf(error)}`,
        error,
      };
    });
    if (decision.action === "guide") {
      const guides = (this.#guides.get(event.invocationState) ?? 0) + 1;
      this.#guides.set(event.invocationState, guides);
      if (guides > maxGuides) decision = { ...decision, action: "deny" };
    }
    onDecision?.(decision);
    return decision;
  }

  async #judge(
    agent: BeforeToolCallEvent["agent"],
    call: GateInput["call"],
  ): Promise<GateDecision> {
    const {
      decider,
      questions,
      rules,
      state = defaultState,
      deadlineMs = DEADLINE_MS,
    } = this.#options;
    const { messages } = agent;
    const user = userTexts(messages);
    const request = { state: state({ user, call, messages }), questions };
    const { answers, truncated } = await askWithin(
      decider,
      request,
      deadlineMs,
      agent.cancelSignal,
    );
    if (truncated) throw new Error("the state is too long for the model");

    const matches = rules.filter(({ question, option, atLeast = 0, below = Infinity }) => {
      const answer = answers[question];
      const value = answer ? signal(answer, option) : NaN;
      if (!Number.isFinite(value)) throw new Error(`there is no answer to ${question}`);
      return value >= atLeast && value < below;
    });
    const action =
      ACTIONS.findLast((action) => matches.some((rule) => rule.action === action)) ?? "proceed";
    const message = matches
      .flatMap((rule) => (rule.action === action ? [rule.message] : []))
      .join(" ");
    return { action, message, answers };
  }
}

function defaultState({ user, call }: GateInput): Content {
  const said = user.join("\n");
  return call ? { user: said, tool: call.name, arguments: call.input } : said;
}

function optionsOf({ type, criteria }: Question): string[] {
  if (type === "noul") return ["true", "false"];
  return criteria instanceof Map ? ([...criteria.keys()] as string[]) : Object.keys(criteria);
}

function check<Asked extends Questions>({
  gates,
  questions,
  rules,
  onFailure,
  deadlineMs = DEADLINE_MS,
  maxGuides = 0,
}: GateOptions<Asked>): void {
  checkDeadline(deadlineMs);
  if (!(maxGuides >= 0)) throw invalidOption(`maxGuides is ${maxGuides}`);
  if (gates !== "model" && !(Array.isArray(gates) && gates.length)) {
    throw invalidOption(`gates must be "model" or a list of tool names`);
  }
  const allowed = ACTIONS.filter((action) => gates !== "model" || action !== "confirm");
  const outcomes: string[] = allowed.filter((action) => action !== "guide");
  if (!outcomes.includes(onFailure))
    throw invalidOption(`onFailure must be one of ${outcomes.join(", ")}`);
  if (!rules.length) throw invalidOption("a gate needs at least one rule");
  for (const { question, option, action, atLeast, below } of rules) {
    const bounds = [atLeast, below].filter((bound) => bound !== undefined);
    const asked = Object.hasOwn(questions, question) ? questions[question] : undefined;
    if (!asked) throw invalidOption(`a rule names ${question}, which is not asked`);
    if (option != null && !optionsOf(asked).includes(option)) {
      throw invalidOption(
        `${question} has no option "${option}", only ${optionsOf(asked).join(", ")}`,
      );
    }
    if (atLeast !== undefined && below !== undefined && atLeast >= below) {
      throw invalidOption(`the rule on ${question} can never match`);
    }
    if (!allowed.slice(1).includes(action))
      throw invalidOption(`the rule on ${question} cannot ${action} here`);
    if (!bounds.length || !bounds.every((bound) => bound >= 0 && bound <= 1)) {
      throw invalidOption(`the rule on ${question} needs atLeast or below, from 0 to 1`);
    }
  }
}
