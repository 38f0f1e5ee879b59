/** Keeps each rule's lesson in step with its corrections. Posts are judged by the old one meanwhile. */

import { messageOf } from "decider-wgpu/internal";
import type { Caller } from "../calls.js";
import { courseOf, type Course, type Lesson } from "../core/lessons.js";
import { modelOf, rulesOf, type Model } from "../core/settings.js";
import { hashOf } from "../core/text.js";
import type { EngineJob, EngineResult } from "../protocol.js";
import * as store from "../store.js";

export const RELEASE = chrome.runtime.getManifest().version;
/** Below that of any post. */
const PRIORITY = -1;

interface Wanted {
  key: string;
  model: Model;
  course: Course;
}

/** Learns the lessons that are missing. If that fails, the next call tries again. */
async function teach(engine: Caller<EngineJob, EngineResult>): Promise<void> {
  // Corrections that the user has withdrawn must not wait for a lesson that is being learned.
  await keepWanted();
  await navigator.locks.request("teaching", async () => {
    for (;;) {
      const { items } = await store.lessons.get();
      const next = (await wanted()).find(({ key }) => !items.some((lesson) => lesson.key === key));
      if (!next) return;
      const { key, model, course } = next;
      const file = (await engine.call({ model, course, priority: PRIORITY })) as string;
      await keepWanted({ question: course.question, model: model.id, key, file });
    }
  });
}

/** For listeners, which have nobody to tell of a failure. The popup shows the engine's own. */
export function teachQuietly(engine: Caller<EngineJob, EngineResult>): void {
  teach(engine).catch((error: unknown) => {
    console.warn(messageOf(error));
  });
}

async function wanted(): Promise<Wanted[]> {
  const [settings, { items }] = [await store.settings.get(), await store.corrections.get()];
  const model = modelOf(settings);
  const courses = rulesOf(settings).flatMap((rule) => courseOf(rule, items) ?? []);
  return Promise.all(
    courses.map(async (course) => ({
      key: await hashOf(RELEASE, model.id, JSON.stringify(course)),
      model,
      course,
    })),
  );
}

/** Stores `learned`, and drops the lessons of other models and of rules without corrections. */
async function keepWanted(learned?: Lesson): Promise<void> {
  const all = await wanted();
  const isWanted = ({ question, model }: Lesson) =>
    all.some((one) => one.course.question === question && one.model.id === model);
  if (!learned && (await store.lessons.get()).items.every(isWanted)) return;
  await store.lessons.update((stored) => {
    const others = stored.items.filter(({ question }) => question !== learned?.question);
    stored.items = others.concat(learned ?? []).filter(isWanted);
  });
}
