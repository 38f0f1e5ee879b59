/** A client's job: answered from the cache where it can be, and by the engine for the rest. */

import type { Caller } from "../calls.js";
import type { Model } from "../core/settings.js";
import { hashOf } from "../core/text.js";
import type { Scored } from "../core/verdict.js";
import { isOwnPage, type ClientJob, type EngineJob } from "../protocol.js";
import { cachedScore, cacheScore } from "../score-cache.js";
import * as store from "../store.js";
import { isModerated } from "./view.js";

export async function score(
  engine: Caller<EngineJob, number[]>,
  job: ClientJob,
  sender: chrome.runtime.MessageSender,
  signal: AbortSignal,
): Promise<Scored> {
  const judged = job.picture ? [job.text, job.picture] : [job.text];
  const [model, hash] = await Promise.all([modelFor(job, sender), hashOf(...judged)]);
  // A self-test must reach the model, and a private window must leave no trace.
  const [reads, writes] = [!isOwnPage(sender), !isOwnPage(sender) && !sender.tab?.incognito];
  const entries = await Promise.all(
    job.questions.map(async (question) => {
      const key = await hashOf(model.id, question, hash);
      return { question, key, score: reads ? await cachedScore(key) : undefined };
    }),
  );
  const missing = entries.filter(({ score }) => score === undefined);
  if (missing.length) {
    const questions = missing.map(({ question }) => question);
    const scores = await engine.call({ ...job, model, questions }, signal);
    for (const [at, entry] of missing.entries()) {
      entry.score = scores[at];
      if (writes && entry.score !== undefined) void cacheScore(entry.key, entry.score);
    }
  }
  return {
    hash,
    scores: Object.fromEntries(entries.map(({ question, score }) => [question, score])),
  };
}

async function modelFor(
  { model }: ClientJob,
  sender: chrome.runtime.MessageSender,
): Promise<Model> {
  if (isOwnPage(sender) && typeof model === "object") return model;
  const settings = await store.settings.get();
  if (!(await isModerated(settings, sender))) throw new Error("This site is switched off.");
  if (settings.model?.id !== model) throw new Error("Another model has been chosen.");
  return settings.model;
}
