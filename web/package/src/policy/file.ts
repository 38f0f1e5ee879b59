/** The policy file that `decider-wgpu tune` writes. */

import { DeciderError, invalidOption, messageOf } from "../errors.js";
import type { Answer, Question, Questions } from "../wire.js";
import { signal, tier, type Tier } from "./tiers.js";

const FORMAT_VERSION = 1;

export interface PolicyRule {
  name: string;
  question: string;
  /** The option whose probability the thresholds are for. */
  option: string;
  /** `null` if the tier is never reached. */
  act: number | null;
  note: number | null;
}

export interface Policy {
  /** The model that the thresholds were measured on. */
  model: { id: string };
  /** To pass to `systemOne`. */
  questions: Questions;
  rules: PolicyRule[];
}

export interface PolicyOptions {
  /** The model that will answer: `decider.model`. */
  model: { id: string } | undefined;
  /** By default, warnings go to `console.warn`. */
  onWarning?: (message: string) => void;
}

/** Takes the file's text, or its parsed JSON. Warns if `model` is not the one it was tuned on. */
export function loadPolicy(file: string | object, { model, onWarning }: PolicyOptions): Policy {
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
  for (const rule of policy.rules) {
    if (rule.act === null) warn(`the rule "${rule.name}" has no threshold for acting`);
  }
  return policy;
}

/** Each rule's tier, by its name. */
export function decide(
  policy: Policy,
  answers: Readonly<Record<string, Answer>>,
): Record<string, Tier> {
  const decideOne = (rule: PolicyRule): [string, Tier] => {
    const answer = answers[rule.question];
    if (!answer) throw invalidOption(`there is no answer to ${rule.question}`);
    return [rule.name, tier(signal(answer, rule.option), rule)];
  };
  return Object.fromEntries(policy.rules.map(decideOne));
}

function read(file: string | object): Policy {
  let parsed: unknown = file;
  try {
    if (typeof file === "string") parsed = JSON.parse(file.replace(/^\uFEFF/, ""));
  } catch (error) {
    throw invalid(messageOf(error));
  }
  const { format_version, model, questions, options, rules } = fields(parsed, "it");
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
    if (
      ![act, note].every((cut) => cut === null || (typeof cut === "number" && cut >= 0 && cut <= 1))
    ) {
      throw invalid(`the thresholds of "${name}" must be from 0 to 1, or null`);
    }
    return { name, question, option, act, note } as PolicyRule;
  });
  return { model: { id }, questions: Object.fromEntries(asked) as Questions, rules: checked };
}

/** Parsing moves options such as "2" to the front, which would change the prompt. */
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
