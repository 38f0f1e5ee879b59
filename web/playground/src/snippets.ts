/** The request as a program, a command or JSON. Each runs as it is, and what the user typed stays data. */

import { hubAddress, type Choice } from "./choice.js";
import { optionsOf, type Asked } from "./questions.js";

export interface Subject {
  state: string;
  /** A program or command reads files of these names from its folder. */
  images: File[];
  asked: Asked[];
  choice?: Choice;
  /** The page's fit, if it corrects the answers. It is read from the folder too. */
  fit?: File;
}

const SERVER = "http://127.0.0.1:8000";
/** A longer state goes to standard input, since systems limit the length of an argument. */
const MAX_ARGUMENT = 2000;
/** `mini`, `starter`, `org/name[@revision]` or `org/name/FILE.gguf[@revision][#decider]`. */
const NAMED =
  /^(mini|starter|\w[\w.-]*\/(?!manifest\.json$)\w[\w.-]*(\/[\w./-]+\.gguf)?(@[\w./-]+)?(#.+)?)$/i;
/** Characters that a terminal or an editor would act on, or hide, if they were pasted as they are. */
const UNPRINTABLE = /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu;

/** A JSON string or null. A lone surrogate becomes U+FFFD, as it does in the page's own request. */
function json(text: string | null): string {
  const escape = (character: string) =>
    `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(text?.toWellFormed() ?? null).replace(UNPRINTABLE, escape);
}

/** One word of a POSIX shell command. */
function word(text: string): string {
  return /^\w[\w./:@-]*$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}

const continued = (lines: string[]) => lines.join(" \\\n  ");
/** The body needs no quoting: each of its lines holds punctuation, so none can be the word JSON. */
const withInput = (command: string, body: string) => `${command} <<'JSON'\n${body}\nJSON`;

/** The model and its Hub as they are spelled outside this page, where relative URLs mean nothing. */
function locate(choice?: Choice): { model: string; hub?: string } {
  const absolute = (address: string) => URL.parse(address, location.href)?.href ?? address;
  const [model, hub] = [choice?.model ? choice.model : "mini", hubAddress()];
  const isNamed = NAMED.test(model);
  const needsHub = hub && (isNamed ? model !== "mini" : /\.gguf\b/i.test(model));
  return { model: isNamed ? model : absolute(model), hub: needsHub ? absolute(hub) : undefined };
}

/** The start of a command of the binary, with the model and the flags that give the page's answers. */
function binary(command: string, { choice, fit }: Subject): string {
  const { model, hub } = locate(choice);
  return [
    hub && `HF_ENDPOINT=${word(hub)}`,
    `decider-wgpu ${command} ${word(model)}`,
    // A page rounds weights to the nearest value, and the binary by default does not.
    choice?.quant && `--quant ${choice.quant} --method nearest`,
    fit && `--fit ${word(fit.name)}`,
  ]
    .filter(Boolean)
    .join(" ");
}

/** The JSON is written by hand, because an object would put options such as "10" and "2" in its own order. */
function requestText({ state, asked }: Subject, images: string[] = []): string {
  const criteria = (one: Asked) => {
    if (one.type === "noul") return "";
    if (one.type === "score") return `, "criteria": [${one.labels.map(json).join(", ")}]`;
    const options = optionsOf(one).map(([name, note]) => `${json(name)}: ${json(note)}`);
    return `, "criteria": {${options.join(", ")}}`;
  };
  const questions = asked.map(
    (one) =>
      `    "${one.name}": {"type": "${one.type}", "instructions": ${json(one.instructions)}${criteria(one)}}`,
  );
  const members = [
    `"state": ${json(state)}`,
    `"questions": {\n${questions.join(",\n")}\n  }`,
    ...(images.length ? [`"images": [${images.join(", ")}]`] : []),
  ];
  return `{\n  ${members.join(",\n  ")}\n}`;
}

/** The body of `POST /v1/systemone`, with its pictures inside it. */
export async function asJson(subject: Subject): Promise<string> {
  const images = await Promise.all(subject.images.map(base64));
  return requestText(
    subject,
    images.map((image) => `"${image}"`),
  );
}

function base64(file: File): Promise<string> {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => {
      resolve((reader.result as string).replace(/^.*,/, ""));
    };
    reader.onerror = () => {
      reject(new Error(`${file.name} can no longer be read.`));
    };
    reader.readAsDataURL(file);
  });
}

/** Starts a server, waits until it has loaded the model or has failed, asks it, and stops it. */
export function asCurl(subject: Subject): string {
  const { images } = subject;
  const parts = images.map((_, at) => `{"part": "image${at + 1}"}`);
  // curl gives a meaning to semicolons and commas in a file's name, unless it has double quotes.
  const files = images.map(
    ({ name }, at) => `-F ${word(`image${at + 1}=@"./${name.replace(/["\\]/g, "\\$&")}"`)}`,
  );
  const body = images.length
    ? [...files, "-F 'request=<-'"]
    : ["-H 'content-type: application/json' --data-binary @-"];
  return [
    `${binary("serve", subject)} &`,
    `until curl -fso /dev/null ${SERVER}/health || ! kill -0 $!; do sleep 1; done`,
    withInput(continued([`curl -sS ${SERVER}/v1/systemone`, ...body]), requestText(subject, parts)),
    "kill $!",
  ].join("\n");
}

export function asCli(subject: Subject): string {
  const { state, images, asked } = subject;
  const head = [
    binary("ask", subject),
    ...images.map(({ name }) => `--image ${word(`./${name}`)}`),
  ];
  const isPlain = (text: string) =>
    text.length <= MAX_ARGUMENT && text.isWellFormed() && text.search(UNPRINTABLE) < 0;
  const argumentOf = ({ type, instructions, labels }: Asked) =>
    type === "noul" ? instructions : `${instructions}=${labels.join(",")}`;
  // A flag's question ends at the first "=", its items end at commas, and it has no descriptions.
  const fitsFlag = (one: Asked) =>
    isPlain(argumentOf(one)) &&
    (one.type === "noul" ||
      !(
        one.instructions.includes("=") ||
        one.labels.join("").includes(",") ||
        one.descriptions.size
      ));
  if (!isPlain(state) || !asked.every(fitsFlag)) {
    return withInput(`${continued(head)} --request -`, requestText(subject));
  }
  const flags = asked.map((one) => `--${one.type} ${word(argumentOf(one))}`);
  return continued([...head, `--state ${word(state)}`, ...flags]);
}

/** An ES module. It runs in Node and, unless it has files to read, in a page. */
export function asCode({ state, images, asked, choice, fit }: Subject): string {
  const criteria = (one: Asked) => {
    if (one.type === "noul") return "";
    if (one.type === "score") return `, [${one.labels.map(json).join(", ")}]`;
    const options = optionsOf(one).map(([name, note]) => [json(name), json(note)]);
    // An object would reorder numbers, and would drop __proto__.
    return one.labels.some((name) => /^(\d+|__proto__)$/.test(name))
      ? `, new Map([\n${options.map((pair) => `      [${pair.join(", ")}],\n`).join("")}    ])`
      : `, {\n${options.map((pair) => `      ${pair.join(": ")},\n`).join("")}    }`;
  };
  const read = ({ name }: File) => `await readFile(${json(name)})`;
  const { model, hub } = locate(choice);
  const settings = [
    hub && `hub: ${json(hub)}`,
    choice?.quant && `quant: "${choice.quant}"`,
    choice?.vision && "vision: true",
    fit && `fit: ${read(fit)}`,
  ].filter(Boolean);
  const builders = [...new Set(asked.map(({ type }) => type))].sort();
  return [
    ...(fit || images.length ? ['import { readFile } from "node:fs/promises";'] : []),
    `import { ${["Decider", ...builders].join(", ")} } from "decider-wgpu";`,
    "",
    `const decider = await Decider.load(${json(model)}${settings.length ? `, { ${settings.join(", ")} }` : ""});`,
    "const { answers } = await decider.systemOne({",
    `  state: ${json(state)},`,
    ...(images.length ? [`  images: [${images.map(read).join(", ")}],`] : []),
    "  questions: {",
    ...asked.map(
      (one) => `    ${one.name}: ${one.type}(${json(one.instructions)}${criteria(one)}),`,
    ),
    "  },",
    "});",
    "console.log(JSON.stringify(answers, null, 2));",
  ].join("\n");
}
