/** The policy file that `decider-wgpu tune` writes. */

import { DeciderError, invalidOption, messageOf } from "../errors.js";
import type { Answer, Question, Questions } from "../wire.js";
import { signal, tier, topOption, type Tier } from "./tiers.js";

const FORMAT_VERSION = 1;

export interface PolicyRule {
  name: string;
  question: string;
  /** The option whose probability the thresholds are for. */
  option: string;
  /** The thresholds of the two tiers. `null` means that the tier is never reached. */
  act: number | null;
  note: number | null;
}

export interface PolicyRoute {
  question: string;
  /** The probability from which the top option is taken. `null` if it never is. */
  threshold: number | null;
}

export interface Policy {
  /** The model that the thresholds were measured on. */
  model: { id: string };
  /** The questions that the policy was tuned on, to pass to `systemOne`. */
  questions: Questions;
  rules: PolicyRule[];
  /** Present if it was tuned with `--route`. */
  routes?: PolicyRoute[];
}

export interface PolicyOptions {
  /** The model that will answer: `decider.model`. */
  model: { id: string } | undefined;
  /** By default, warnings go to `console.warn`. */
  onWarning?: (message: string) => void;
}

/** Takes the file's text, or its parsed JSON. Warns if `model` is not the one it was tuned on. */
export function loadPolicy(file: string | object, options?: PolicyOptions): Policy {
  const { model, onWarning } = options ?? {};
  const warn =
    onWarning ??
    ((message: string) => {
      console.warn(`decider-wgpu: ${message}`);
    });
  const policy = read(file);
  if (model?.id !== policy.model.id) {
    const found = model ? `this is ${model.id}` : "this one is unknown";
    warn(
      `the policy was tuned on model ${policy.model.id}, and ${found}; thresholds do not carry over`,
    );
  }
  const idle = policy.rules.filter(({ act }) => act === null).map(({ name }) => `"${name}"`);
  if (idle.length === 1) warn(`the rule ${idle.join()} has no threshold for acting`);
  else if (idle.length) warn(`the rules ${idle.join(", ")} have no threshold for acting`);
  return policy;
}

/** Each rule's tier, by its name. */
export function decide(
  policy: Policy,
  answers: Readonly<Record<string, Answer>>,
): Record<string, Tier> {
  const decideOne = (rule: PolicyRule): [string, Tier] => [
    rule.name,
    tier(signal(answerTo(rule.question, answers), rule.option), rule),
  ];
  return Object.fromEntries(policy.rules.map(decideOne));
}

/** For each routed question, its top option, or null if a person should decide. */
export function route(
  policy: Policy,
  answers: Readonly<Record<string, Answer>>,
): Record<string, string | null> {
  const routeOne = ({ question, threshold }: PolicyRoute): [string, string | null] => [
    question,
    topOption(answerTo(question, answers), threshold),
  ];
  return Object.fromEntries((policy.routes ?? []).map(routeOne));
}

function answerTo(question: string, answers: Readonly<Record<string, Answer>>): Answer {
  const answer = answers[question];
  if (!answer) throw invalidOption(`there is no answer to ${question}`);
  return answer;
}

function read(file: string | object): Policy {
  let parsed: unknown = file;
  try {
    if (typeof file === "string") parsed = JSON.parse(file.replace(/^\uFEFF/, ""));
  } catch (error) {
    throw invalid(messageOf(error));
  }
  const { format_version, model, questions, options, rules, routes } = fields(parsed, "it");
  if (format_version !== FORMAT_VERSION) {
    const message = `the policy has format version ${JSON.stringify(format_version)}, and this release reads ${FORMAT_VERSION}`;
    throw new DeciderError({
      code: typeof format_version === "number" ? "unsupported_version" : "invalid_policy",
      message,
    });
  }
  const { id } = fields(model, "model");
  if (typeof id !== "string") throw invalid("model.id is not text");
  if (!Array.isArray(rules)) throw invalid("rules is not a list");
  if (routes !== undefined && !Array.isArray(routes)) throw invalid("routes is not a list");

  const orders = new Map(Object.entries(fields(options, "options")));
  const optionsOf = (name: unknown): string[] => {
    const listed = orders.get(name as string);
    if (!Array.isArray(listed) || !Object.hasOwn(fields(questions, "questions"), name as string)) {
      throw invalid(`question ${JSON.stringify(name)} or its options are missing`);
    }
    return listed as string[];
  };
  const asked = Object.entries(fields(questions, "questions")).map(([name, question]) => [
    name,
    inOrder(fields(question, name), optionsOf(name)),
  ]);
  const checked = rules.map((rule: unknown): PolicyRule => {
    const { name, question, option, act, note } = fields(rule, "a rule");
    if (typeof name !== "string" || !optionsOf(question).includes(option as string)) {
      throw invalid("a rule needs a name, and one of its question's options");
    }
    checkThresholds(name, [act, note]);
    return { name, question, option, act, note } as PolicyRule;
  });
  const routed = routes?.map((own: unknown) => {
    const { question, threshold } = fields(own, "a route");
    optionsOf(question);
    checkThresholds(question as string, [threshold]);
    return { question, threshold } as PolicyRoute;
  });
  const policy = {
    model: { id },
    questions: Object.fromEntries(asked) as Questions,
    rules: checked,
  };
  return routed ? { ...policy, routes: routed } : policy;
}

function checkThresholds(name: string, cuts: unknown[]): void {
  if (!cuts.every((cut) => cut === null || (typeof cut === "number" && cut >= 0 && cut <= 1))) {
    throw invalid(`the thresholds of "${name}" must be from 0 to 1, or null`);
  }
}

/** Restores a choice's order: `JSON.parse` moves keys such as "2" first, which changes the prompt. */
function inOrder(question: Record<string, unknown>, order: string[]): Question {
  const criteria = question.type === "choice" ? fields(question.criteria, "criteria") : undefined;
  if (!criteria || Object.keys(criteria).join("\0") === order.join("\0"))
    return question as unknown as Question;
  if (
    Object.keys(criteria).length !== order.length ||
    !order.every((name) => Object.hasOwn(criteria, name))
  ) {
    throw invalid("options does not list a question's options");
  }
  return {
    ...question,
    criteria: new Map(order.map((name) => [name, criteria[name]])),
  } as unknown as Question;
}

function fields(value: unknown, name: string): Record<string, unknown> {
  if (typeof value !== "object" || !value || Array.isArray(value))
    throw invalid(`${name} is not an object`);
  return value as Record<string, unknown>;
}

function invalid(reason: string): DeciderError {
  return new DeciderError({ code: "invalid_policy", message: `not a usable policy: ${reason}` });
}
