/** A client's job: answered from the cache where it can be, and by the engine for the rest. */

import type { Caller } from "../calls.js";
import { lessonsFor } from "../core/lessons.js";
import { modelOf, type Model } from "../core/settings.js";
import { hashOf } from "../core/text.js";
import type { Scored } from "../core/verdict.js";
import { isOwnPage, type ClientJob, type EngineJob, type EngineResult } from "../protocol.js";
import { cachedScore, cacheScore } from "../score-cache.js";
import * as store from "../store.js";
import { RELEASE } from "./teaching.js";
import { isModerated } from "./view.js";

export async function score(
  engine: Caller<EngineJob, EngineResult>,
  job: ClientJob,
  sender: chrome.runtime.MessageSender,
  signal: AbortSignal,
): Promise<Scored> {
  const judged = job.picture ? [job.text, job.picture] : [job.text];
  const [model, hash] = await Promise.all([modelFor(job, sender), hashOf(...judged)]);
  const lessons = job.untaught ? [] : lessonsFor((await store.lessons.get()).items, model.id);
  // A self-test must reach the model, and a private window must leave no trace.
  const [reads, writes] = [!isOwnPage(sender), !isOwnPage(sender) && !sender.tab?.incognito];
  const entries = await Promise.all(
    job.questions.map(async (question) => {
      const lesson = lessons.find((one) => one.question === question)?.key ?? "";
      // An update may read texts in another way, or bring another fit for the presets.
      const key = await hashOf(RELEASE, model.id, question, lesson, hash);
      return { question, key, score: reads ? await cachedScore(key) : undefined };
    }),
  );
  const missing = entries.filter(({ score }) => score === undefined);
  if (missing.length) {
    const questions = missing.map(({ question }) => question);
    const { text, picture, priority } = job;
    const files = lessons.map(({ file }) => file);
    const judging = { text, picture, priority, model, questions, lessons: files };
    const scores = (await engine.call(judging, signal)) as number[];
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
  if (modelOf(settings).id !== model) throw new Error("Another model has been chosen.");
  return modelOf(settings);
}
