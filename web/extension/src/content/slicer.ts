/** Far below the 50 ms at which a page feels stuck, since the last step may overrun it. */
const SLICE_MS = 6;

/** Runs long work a step at a time, in order, between the page's own tasks. */
export class Slicer {
  #jobs: Iterator<unknown>[] = [];
  #resting = false;

  /** It starts at once if it can, so that a new post is veiled before it is first drawn. */
  add(job: Iterator<unknown>): void {
    this.#jobs.push(job);
    if (!this.#resting) this.#run();
  }

  clear(): void {
    this.#jobs = [];
  }

  #run(): void {
    this.#resting = true;
    setTimeout(() => {
      this.#resting = false;
      if (this.#jobs.length) this.#run();
    });
    const until = performance.now() + SLICE_MS;
    while (this.#jobs[0] && performance.now() < until) {
      if (this.#jobs[0].next().done) this.#jobs.shift();
    }
  }
}
