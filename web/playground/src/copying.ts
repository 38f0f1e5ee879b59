/** The "Use it" panel: shows the request in the chosen format, and copies it. */

import { messageOf } from "decider-wgpu/internal";
import { button, element, find, say } from "./dom.js";
import { linkTo } from "./link.js";
import type { Draft } from "./questions.js";
import { asCli, asCode, asCurl, asJson, type Subject } from "./snippets.js";

/** The preview shows this many characters, since laying out megabytes would slow down typing. */
const PREVIEW = 20_000;

interface Format {
  label: string;
  /** How to use what is copied. */
  hint: string;
  write: (subject: Subject, drafts: Draft[]) => string | Promise<string>;
  /** Whether it reads the pictures and the fit from its folder. */
  readsFiles?: boolean;
}

const CODE: Format = {
  label: "code",
  hint: "Save it as ask.mjs in a project that has the npm package, and run node ask.mjs.",
  write: asCode,
  readsFiles: true,
};
const LINK: Format = {
  label: "link",
  hint: "It restores the state, the questions and the model, but no picture or fit. They come after the #, which is sent to no server.",
  write: ({ state, choice }, questions) => linkTo({ state, questions, choice }),
};
const FORMATS: Format[] = [
  CODE,
  {
    label: "curl",
    hint: "For bash or zsh, with decider-wgpu installed. Leave out the last line to keep the server running.",
    write: asCurl,
    readsFiles: true,
  },
  {
    label: "CLI",
    hint: "For bash or zsh, with decider-wgpu installed.",
    write: asCli,
    readsFiles: true,
  },
  {
    label: "JSON",
    hint: "The body of POST /v1/systemone. decider-wgpu ask --request FILE and systemOne take it too.",
    write: asJson,
  },
  LINK,
];

const downloads = find(HTMLElement, "#snippet-files");
const buttons = new Map(
  FORMATS.map((one) => {
    const control = button(one.label, () => copy(one), "small");
    control.ariaLabel = `Copy as ${one.label}`;
    return [one, control];
  }),
);
find(HTMLElement, "#formats").append(...buttons.values());
let format = CODE;
let shown: [Subject, Draft[]] | undefined;

/** `drafts` are all of the editor's rows, and `subject` has only those that can be asked. */
export function showCopyable(subject: Subject, drafts: Draft[]): void {
  shown = [subject, drafts];
  say("#copied", "");
  for (const [one, control] of buttons) control.disabled = one !== LINK && !subject.asked.length;
  void preview();
}

/** Shows the request in the current format. Returns the whole text, if there is one. */
async function preview(): Promise<string | undefined> {
  if (!shown) return undefined;
  const [request, own] = [shown, format];
  const [subject, drafts] = request;
  let text: string | undefined;
  let hint = hintFor(subject, drafts);
  try {
    if (own === LINK || subject.asked.length) text = await own.write(subject, drafts);
    else hint = "It appears here once a question is complete.";
  } catch (error) {
    hint = messageOf(error);
  }
  if (request !== shown || own !== format) return text;
  say("#snippet", text && text.length > PREVIEW ? `${text.slice(0, PREVIEW)}…` : (text ?? ""));
  say("#snippet-hint", hint);
  showFiles(own.readsFiles ? [...subject.images, ...(subject.fit ? [subject.fit] : [])] : []);
  return text;
}

function hintFor({ asked }: Subject, drafts: Draft[]): string {
  if (format === LINK) return format.hint;
  const hints = [
    format.hint,
    asked.length < drafts.length && "Questions that have a fault are left out.",
    asked.some(({ type }) => type === "score") && "In the response, a score counts levels from 0.",
  ];
  return hints.filter(Boolean).join(" ");
}

/** Offers the files that the snippet reads, since a pasted picture or a fit is on no disk yet. */
function showFiles(files: File[]): void {
  for (const { href } of downloads.querySelectorAll("a")) URL.revokeObjectURL(href);
  const links = files.flatMap((file) => {
    const link = element("a", "", file.name);
    return [" ", Object.assign(link, { href: URL.createObjectURL(file), download: file.name })];
  });
  downloads.replaceChildren(...(files.length ? ["Run it in a folder that holds:", ...links] : []));
}

async function copy(chosen: Format): Promise<void> {
  format = chosen;
  say("#copied", "");
  const text = await preview();
  if (text === undefined) return;
  try {
    await navigator.clipboard.writeText(text);
    say("#copied", "Copied.");
  } catch {
    say("#snippet", text);
    getSelection()?.selectAllChildren(find(HTMLElement, "#snippet"));
    say("#copied", "Copy the selected text.");
  }
}
