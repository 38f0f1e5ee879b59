/** Scores by a hash of model, question, lesson and text. It is only a cache: a failure is a miss. */

import { openDB, type DBSchema, type IDBPDatabase } from "idb";

const MAX_SCORES = 50_000;
/** Counting is slow in IndexedDB, so only some writes do. */
const PRUNE_EVERY = 200;

interface Schema extends DBSchema {
  scores: { key: string; value: { score: number; at: number }; indexes: { at: number } };
}

let opened: Promise<IDBPDatabase<Schema>> | undefined;
let writes = 0;

function database(): Promise<IDBPDatabase<Schema>> {
  return (opened ??= openDB<Schema>("scores", 1, {
    upgrade: (made) => made.createObjectStore("scores").createIndex("at", "at"),
    terminated: () => (opened = undefined),
  }));
}

export async function cachedScore(key: string): Promise<number | undefined> {
  try {
    return (await (await database()).get("scores", key))?.score;
  } catch {
    return (opened = undefined);
  }
}

export async function cacheScore(key: string, score: number): Promise<void> {
  try {
    const { store, done } = (await database()).transaction("scores", "readwrite");
    const write = async () => {
      await store.put({ score, at: Date.now() }, key);
      const excess = writes++ % PRUNE_EVERY ? 0 : (await store.count()) - MAX_SCORES;
      const oldest = excess > 0 ? await store.index("at").getAllKeys(null, excess) : [];
      await Promise.all(oldest.map((old) => store.delete(old)));
    };
    await Promise.all([write(), done]);
  } catch {
    opened = undefined;
  }
}

export async function clearScores(): Promise<void> {
  await (await database()).clear("scores");
}
