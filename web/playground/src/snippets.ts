/** The request as text to paste elsewhere. What the user typed stays data in each form. */

import { options, type Draft } from "./editor.js";
import type { Picked } from "./picker.js";

export type Format = "code" | "curl" | "cli";

const json = (text: string | null) => JSON.stringify(text);
const quoted = (text: string) => `'${text.replaceAll("'", `'\\''`)}'`;

export function snippet(format: Format, state: string, drafts: Draft[], picked?: Picked): string {
  if (format === "code") return code(state, drafts, picked);
  if (format === "cli") return cli(state, drafts, picked);
  const head = "curl http://127.0.0.1:8000/v1/systemone -H 'content-type: application/json'";
  return `${head} -d ${quoted(requestText(state, drafts))}`;
}

/** Written by hand, because an object would put options such as "2" and "10" in its own order. */
export function requestText(state: string, drafts: Draft[]): string {
  const question = (draft: Draft, index: number) => {
    const criteria = {
      noul: "",
      choice: `, "criteria": {${options(draft)
        .map(([name, note]) => `${json(name)}: ${json(note)}`)
        .join(", ")}}`,
      score: `, "criteria": ${JSON.stringify(draft.items)}`,
    }[draft.type];
    return `    "q${index + 1}": {"type": "${draft.type}", "instructions": ${json(draft.instructions)}${criteria}}`;
  };
  return `{\n  "state": ${json(state)},\n  "questions": {\n${drafts.map(question).join(",\n")}\n  }\n}`;
}

function code(state: string, drafts: Draft[], picked?: Picked): string {
  const criteria = (draft: Draft) => {
    if (draft.type === "noul") return "";
    if (draft.type === "score") return `, [${draft.items.map(json).join(", ")}]`;
    const listed = options(draft);
    return listed.some(([name]) => /^(\d+|__proto__)$/.test(name))
      ? `, new Map(${JSON.stringify(listed)})`
      : `, {\n${listed.map(([name, note]) => `      ${json(name)}: ${json(note)},\n`).join("")}    }`;
  };
  const lines = drafts.map(
    (draft, index) =>
      `    q${index + 1}: ${draft.type}(${json(draft.instructions)}${criteria(draft)}),`,
  );
  const builders = [...new Set(drafts.map(({ type }) => type))].sort();
  const quant = picked?.options.quant ? `, { quant: "${picked.options.quant}" }` : "";
  return `import { ${["Decider", ...builders].join(", ")} } from "decider-wgpu";

const decider = await Decider.load(${json(picked?.model ?? "starter")}${quant});
const { answers } = await decider.systemOne({
  state: ${json(state)},
  questions: {
${lines.join("\n")}
  },
});`;
}

function cli(state: string, drafts: Draft[], picked?: Picked): string {
  // The binary takes a folder on disk, not its URL.
  const named = picked && /^(starter$|\w[\w.-]*\/[\w.@/-]*\w$)/.test(picked.model);
  const quant = picked?.options.quant ? ` --quant ${picked.options.quant}` : "";
  const head = `decider-wgpu ask ${named ? picked.model : "MODEL_FOLDER"}${quant}`;
  const fitsFlag = ({ type, instructions, items }: Draft) =>
    type === "noul" ||
    (!instructions.includes("=") && new Set(items).size > 1 && !/[,:]/.test(items.join("")));
  if (!drafts.every(fitsFlag))
    return `${head} --request - <<'JSON'\n${requestText(state, drafts)}\nJSON`;
  const flags = drafts.map(
    ({ type, instructions, items }) =>
      `--${type} ${quoted(type === "noul" ? instructions : `${instructions}=${items.join(",")}`)}`,
  );
  return [head, `--state ${quoted(state)}`, ...flags].join(" \\\n  ");
}
