/**
 * A user reads one half of a rule's posts and corrects its first ten mistakes, with the rule learning
 * after each as in the extension. Its errors are counted on the other half, and then the halves swap.
 * The rules and posts come as JSON on standard input.
 */

/* global console, process */

import { join } from "node:path";
import { json } from "node:stream/consumers";
import { runnerImport } from "vite";
import { Decider, noul } from "../../web/package/dist/node.js";

const CORRECTIONS = 10;
const source = async (path) =>
  (await runnerImport(join(import.meta.dirname, "../../web/extension/src", path))).module;
const { joinFits, learn } = await source("engine/fits.ts");
const { passagesOf } = await source("core/text.ts");

const decider = await Decider.load("mini", { device: "cpu" });
const { id } = decider.model;

async function isWrong(question, [text, applies]) {
  const questions = { q: noul(question) };
  const responses = await decider.systemOneMany({ states: passagesOf(text), questions });
  return responses.some(({ answers }) => answers.q.noul >= 0.5) !== applies;
}

async function errors(question, rows) {
  return (await Promise.all(rows.map((row) => isWrong(question, row)))).filter(Boolean).length;
}

/** The errors on `others` before and after. */
async function simulate(question, read, others) {
  await decider.useFit(joinFits(id, []));
  const [before, corrections] = [await errors(question, others), []];
  for (const row of read) {
    if (!(await isWrong(question, row))) continue;
    corrections.push({ text: row[0], applies: row[1] });
    const lesson = await learn(decider, id, { question, threshold: 0.5, corrections });
    await decider.useFit(joinFits(id, [lesson]));
    if (corrections.length === CORRECTIONS) break;
  }
  return [before, await errors(question, others)];
}

const shares = [];
for (const [question, rows] of Object.entries(await json(process.stdin))) {
  const halves = [rows.slice(0, rows.length >> 1), rows.slice(rows.length >> 1)];
  const first = await simulate(question, ...halves);
  const second = await simulate(question, ...halves.reverse());
  const [before, after] = [first[0] + second[0], first[1] + second[1]];
  shares.push(after / before);
  console.log(`${question} Errors in ${rows.length} posts: ${before}, then ${after}`);
}
const mean = shares.reduce((sum, share) => sum + share) / shares.length;
console.log(`On average a rule's errors fall by ${Math.round(100 * (1 - mean))}%`);
decider.dispose();
