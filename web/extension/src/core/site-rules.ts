/** What the user has said about one site: its authors, and which of its texts are comments. */

import * as v from "valibot";
import { line, listOf } from "./format.js";

const MAX_AUTHORS = 2000;

const STANDINGS = ["shown", "covered"] as const;
/** What always happens to an author's posts, whatever the rules say. */
export type Standing = (typeof STANDINGS)[number];

const SiteRule = v.strictObject({
  site: v.string(),
  /** The finder's description of the comment that the user pointed at. It holds no text of the page. */
  example: v.optional(v.pipe(v.string(), v.maxLength(500, "is longer than 500 characters"))),
  authors: listOf(
    v.strictObject({ name: line(100), standing: v.picklist(STANDINGS) }),
    MAX_AUTHORS,
  ),
});
export type SiteRule = v.InferOutput<typeof SiteRule>;

export const SiteRules = v.array(SiteRule);

export function ruleFor(rules: readonly SiteRule[], site: string): SiteRule {
  return rules.find((rule) => rule.site === site) ?? { site, authors: [] };
}

/** Without a `standing` the author is judged like any other. */
export function withAuthor(
  rules: readonly SiteRule[],
  site: string,
  name: string,
  standing?: Standing,
): SiteRule[] {
  const rule = ruleFor(rules, site);
  const others = rule.authors.filter((author) => author.name !== name);
  return replaced(rules, { ...rule, authors: standing ? [...others, { name, standing }] : others });
}

export function withExample(
  rules: readonly SiteRule[],
  site: string,
  example?: string,
): SiteRule[] {
  const { authors } = ruleFor(rules, site);
  return replaced(rules, example ? { site, example, authors } : { site, authors });
}

function replaced(rules: readonly SiteRule[], changed: SiteRule): SiteRule[] {
  const others = rules.filter(({ site }) => site !== changed.site);
  return changed.example || changed.authors.length ? [...others, changed] : others;
}
