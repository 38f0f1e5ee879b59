/** The fits that correct the model: the one that ships for the presets, and the rules' lessons. */

import { noul, type CallOptions, type Decider } from "decider-wgpu";
import ANCHORS from "../core/anchors.json" with { type: "json" };
import type { Course } from "../core/lessons.js";
import PRESET_EXAMPLES from "../core/preset-examples.json" with { type: "json" };
import PRESETS_FIT from "../core/presets.fit.json" with { type: "json" };
import { passagesOf } from "../core/text.js";

/** A preset was measured on thousands of posts, so one correction should move it less. */
const PRESET_STRENGTH = 0.3;

interface FitFile {
  questions: Record<string, unknown>;
  corrections: Record<string, unknown>;
}

/** The presets' fit belongs to `mini`. `model` is an id. */
function shippedFor(model: string): FitFile | undefined {
  return model === PRESETS_FIT.model.id ? PRESETS_FIT : undefined;
}

/** One fit's file, of the shipped fit and the lessons. A preset's lesson replaces its shipped part. */
export function joinFits(model: string, lessons: readonly string[]): string | undefined {
  const parts = [
    shippedFor(model) ?? [],
    lessons.map((file) => JSON.parse(file) as FitFile),
  ].flat();
  const joined = (field: keyof FitFile) =>
    Object.fromEntries(parts.flatMap((part) => Object.entries(part[field])));
  if (!parts.length) return undefined;
  return JSON.stringify({
    ...parts[0],
    questions: joined("questions"),
    corrections: joined("corrections"),
  });
}

/** Returns a lesson's file. `model` is the id of the decider's model without any fit. */
export async function learn(
  decider: Pick<Decider, "fit" | "systemOneMany">,
  model: string,
  { question, threshold, preset, corrections }: Course,
  options: CallOptions & { onProgress?: () => void } = {},
): Promise<string> {
  // The shipped fit names its questions by their presets.
  const name = preset ?? question;
  const questions = { [name]: noul(question) };
  const example = (state: string, applies: boolean) => ({ state, labels: { [name]: applies } });

  // Clear cases of a preset stand against corrections, so that those cannot switch it off.
  const examples = preset ? PRESET_EXAMPLES[preset].map((text) => example(text, true)) : [];
  for (const { text, applies } of corrections) {
    // A post's score is that of its worst passage, so that passage is the one to learn from.
    const states = passagesOf(text);
    const responses =
      states.length > 1 ? await decider.systemOneMany({ states, questions }, options) : [];
    const scores = responses.map(({ answers }) => answers[name]?.noul ?? 0);
    examples.push(example(states[scores.indexOf(Math.max(...scores))] ?? states[0] ?? "", applies));
  }
  const [from, strength] = [joinFits(model, []), preset ? PRESET_STRENGTH : 1];
  const refine = { anchors: ANCHORS, from, threshold, strength };
  return (await decider.fit({ questions, examples, refine }, options)).file;
}
