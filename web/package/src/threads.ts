/**
 * The threads that help a worker's CPU kernels. The page starts them, because the worker blocks
 * while it waits for their results and so would never get the event of a helper's crash.
 */

import { host } from "./host.js";
import type { FromWorker, StartThreads, ToWorker } from "./protocol.js";
import type { WorkerPort } from "./spawn.js";

export class Threads {
  readonly #ports = new Set<WorkerPort>();
  readonly #tell: (message: ToWorker) => void;
  readonly #onDeath: (reason: string) => void;

  /** `tell` posts to the worker. `onDeath` is called if a thread stops while it may have work. */
  constructor(tell: (message: ToWorker) => void, onDeath: (reason: string) => void) {
    this.#tell = tell;
    this.#onDeath = onDeath;
  }

  /** Starts a thread for each stack, and tells the worker whether each one started. */
  start({ module, memory, stacks }: StartThreads): void {
    for (const [index, stack] of stacks.entries()) {
      let [port, isHelping] = [undefined as WorkerPort | undefined, false];
      const fail = (reason: string) => {
        if (port && !this.#end(port)) return;
        if (isHelping) this.#onDeath(reason);
        else this.#tell({ type: "threadStarted", failure: reason });
      };
      const receive = (message: FromWorker) => {
        if (message.type === "ended") fail(message.failure.message);
        if (message.type !== "helping") return;
        isHelping = message.running;
        if (isHelping) this.#tell({ type: "threadStarted" });
        else if (port) this.#end(port);
      };
      try {
        port = host.spawn(receive, fail);
        this.#ports.add(port);
        port.setBusy(false);
        port.post({ type: "help", module, memory, stack, number: index + 1 });
      } catch (error) {
        fail(String(error));
      }
    }
  }

  endAll(): void {
    for (const port of this.#ports) this.#end(port);
  }

  /** Terminates a thread, and returns whether it was still running. */
  #end(port: WorkerPort): boolean {
    port.terminate();
    return this.#ports.delete(port);
  }
}
