/**
 * Gives Gemma 3's tokenizer the control tokens of Gemma 4's: `node gemma-vocabulary.js IN OUT`.
 * Its 262,144 tokens keep their ids, and its 514,906 merges stay as they are.
 */

/* global process */

import { createHash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";

const SHA256 = "4667f2089529e8e7657cfb6d1c19910ae71ff5f28aa7ab2ff2763330affad795";
/** By id, the control tokens of a prompt that Gemma 3 spells differently or does not use. */
const RENAMED = {
  105: "<|turn>",
  106: "<turn|>",
  255999: "<|image>",
  258880: "<|image|>",
  258882: "<image|>",
};

const [source, target] = process.argv.slice(2);
const bytes = readFileSync(source);
if (createHash("sha256").update(bytes).digest("hex") !== SHA256) {
  throw new Error(`${source} is not the file that the tests were written for`);
}
const tokenizer = JSON.parse(bytes.toString());
const { model, added_tokens: added } = tokenizer;
model.vocab = Object.fromEntries(
  Object.entries(model.vocab).map(([token, id]) => [RENAMED[id] ?? token, id]),
);
// Gemma 4 adds special tokens only, and leaves BOS to the prompt.
tokenizer.added_tokens = added
  .filter(({ id }) => id < 5 || id in RENAMED)
  .map((token) => ({ ...token, content: RENAMED[token.id] ?? token.content, special: true }));
tokenizer.post_processor = null;
// With the indentation of the released file, since that is most of what has to be parsed.
writeFileSync(target, JSON.stringify(tokenizer, null, 2));
