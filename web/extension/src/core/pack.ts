/** Rule packs (format version 2): rules and muted words to share, without sites or corrections. */

import { messageOf } from "decider-wgpu/internal";
import * as v from "valibot";
import { FormatError, validate, Version2 } from "./format.js";
import { Handling, MutedWords, OwnRules, PRESET_IDS, Settings } from "./settings.js";
import { ACTIONS } from "./verdict.js";
import { questionOf } from "./wording.js";

const MAX_PACK_BYTES = 1 << 20;
const FORMAT = "decider-wgpu-rule-pack";

const Pack = v.strictObject({
  format: v.literal(FORMAT),
  version: Version2,
  presets: v.optional(v.strictObject(v.entriesFromList(PRESET_IDS, v.optional(Handling))), {}),
  rules: v.optional(OwnRules, []),
  mutedWords: v.optional(MutedWords, []),
  mutedAction: v.optional(v.picklist(ACTIONS)),
});
export type Pack = v.InferOutput<typeof Pack>;

export function writePack({ presets, rules, mutedWords, mutedAction }: Settings): string {
  const pack: Pack = { format: FORMAT, version: 2, presets, rules, mutedWords, mutedAction };
  return `${JSON.stringify(pack, null, 2)}\n`;
}

export async function readPack(file: Blob): Promise<Pack> {
  if (file.size > MAX_PACK_BYTES) throw new FormatError("The rule pack is larger than 1 MiB");
  const text = decode(new Uint8Array(await file.arrayBuffer()));
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch (cause) {
    throw new FormatError(`The rule pack is not JSON: ${messageOf(cause)}`, { cause });
  }
  return validate(Pack, value, "The rule pack", 2);
}

/** Windows programs write UTF-16, with a mark. */
function decode(bytes: Uint8Array): string {
  const encoding = bytes[0] === 0xff ? "utf-16le" : bytes[0] === 0xfe ? "utf-16be" : "utf-8";
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch (cause) {
    throw new FormatError("The rule pack is not text in UTF-8", { cause });
  }
}

/** Adds the pack's rules and words. A rule that is there already takes the pack's handling. */
export function withPack(settings: Settings, pack: Pack): Settings {
  const rules = [...settings.rules, ...pack.rules];
  // A pack without muted words has no say in what the user's own do.
  const hasSay = pack.mutedWords.length > 0 || settings.mutedWords.length === 0;
  const merged = {
    ...settings,
    presets: { ...settings.presets, ...pack.presets },
    rules: [...new Map(rules.map((rule) => [questionOf(rule), rule])).values()],
    mutedWords: [...new Set([...settings.mutedWords, ...pack.mutedWords])],
    mutedAction: (hasSay ? pack.mutedAction : undefined) ?? settings.mutedAction,
  };
  return validate(Settings, merged, "With this pack added", 2);
}
