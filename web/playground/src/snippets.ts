/** The request as text to paste elsewhere. What the user typed stays data in each form. */

import { options, type Draft } from "./editor.js";
import type { Picked } from "./picker.js";

export type Format = "code" | "curl" | "cli";

export interface Asked {
  state: string;
  /** A snippet expects files of their names beside it. */
  images: File[];
  drafts: Draft[];
  /** Whether the answers come from the page's fit. A snippet then expects its download beside it. */
  usesFit?: boolean;
}

const FIT = "playground.fit";

const json = (text: string | null) => JSON.stringify(text);
const quoted = (text: string) => `'${text.replaceAll("'", `'\\''`)}'`;
const command = (words: string[]) => words.join(" \\\n  ");

export function snippet(format: Format, asked: Asked, picked?: Picked): string {
  return { code, cli, curl }[format](asked, picked);
}

function curl(asked: Asked): string {
  const note = asked.usesFit ? `# The server needs --fit ${FIT}\n` : "";
  const head = `${note}curl http://127.0.0.1:8000/v1/systemone`;
  const { images } = asked;
  if (!images.length)
    return `${head} -H 'content-type: application/json' -d ${quoted(requestText(asked))}`;
  const parts = images.map((_, at) => `{"part": "image${at + 1}"}`).join(", ");
  const request = requestText(asked, `\n  "images": [${parts}],`);
  // curl gives a meaning to semicolons and commas, unless the name is in quotes of its own.
  const files = images.map(
    ({ name }, at) => `image${at + 1}=@"./${name.replace(/["\\]/g, "\\$&")}"`,
  );
  return command([
    head,
    ...files.map((file) => `-F ${quoted(file)}`),
    `--form-string ${quoted(`request=${request}`)}`,
  ]);
}

/** Written by hand, because an object would put options such as "2" and "10" in its own order. */
function requestText({ state, drafts }: Asked, more = ""): string {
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
  return `{\n  "state": ${json(state)},${more}\n  "questions": {\n${drafts.map(question).join(",\n")}\n  }\n}`;
}

function code({ state, images, drafts, usesFit }: Asked, picked?: Picked): string {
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
  const { quant, vision } = picked?.options ?? {};
  const settings = [
    quant && `quant: "${quant}"`,
    vision && "vision: true",
    usesFit && `fit: await (await fetch("./${FIT}")).text()`,
  ].filter(Boolean);
  const blobs = images.map(
    ({ name }) => `await (await fetch(${json(`./${encodeURIComponent(name)}`)})).blob()`,
  );
  return `import { ${["Decider", ...builders].join(", ")} } from "decider-wgpu";

const decider = await Decider.load(${json(picked?.model ?? "mini")}${settings.length ? `, { ${settings.join(", ")} }` : ""});
const { answers } = await decider.systemOne({
  state: ${json(state)},${blobs.length ? `\n  images: [${blobs.join(", ")}],` : ""}
  questions: {
${lines.join("\n")}
  },
});`;
}

function cli(asked: Asked, picked?: Picked): string {
  const { state, images, drafts } = asked;
  // The binary takes a folder on disk, not its URL.
  const named = picked && /^(mini$|starter$|\w[\w.-]*\/[\w.@/-]*\w$)/.test(picked.model);
  const quant = picked?.options.quant ? ` --quant ${picked.options.quant}` : "";
  const head = command([
    `decider-wgpu ask ${named ? picked.model : "MODEL_FOLDER"}${quant}${asked.usesFit ? ` --fit ${FIT}` : ""}`,
    ...images.map(({ name }) => `--image ${quoted(`./${name}`)}`),
  ]);
  const fitsFlag = ({ type, instructions, items }: Draft) =>
    type === "noul" ||
    (!instructions.includes("=") && new Set(items).size > 1 && !/[,:]/.test(items.join("")));
  if (!drafts.every(fitsFlag)) return `${head} --request - <<'JSON'\n${requestText(asked)}\nJSON`;
  const flags = drafts.map(
    ({ type, instructions, items }) =>
      `--${type} ${quoted(type === "noul" ? instructions : `${instructions}=${items.join(",")}`)}`,
  );
  return command([head, `--state ${quoted(state)}`, ...flags]);
}
