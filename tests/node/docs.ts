import { readFileSync } from "node:fs";

/** The blocks of `language` in the section of `file` that `heading` opens, with its subsections. */
export function snippets(file, heading, language) {
  const text = readFileSync(file, "utf8");
  const section = text.slice(text.indexOf(`${heading}\n`) + heading.length).split(/^## /m)[0];
  const blocks = [...section.matchAll(/^```(\w+)\n(.*?)^```$/gms)].filter(
    (block) => block[1] === language,
  );
  if (!text.includes(`${heading}\n`) || !blocks.length)
    throw new Error(`${file} has no ${language} under ${heading}`);
  return blocks.map((block) => block[2]).join("\n");
}
