/** Jobs over a channel, on both of its ends. Every job settles, even if the other end dies. */

import { messageOf, PendingCalls } from "decider-wgpu/internal";
import { HEARTBEAT_MS, type EngineStatus } from "./protocol.js";

export type Request<Job> = { type: "job"; id: number; job: Job } | { type: "cancel"; id: number };

export type Reply<Result> =
  | { type: "result"; id: number; result: Result }
  | { type: "failure"; id: number; message: string }
  | { type: "status"; status: EngineStatus };

export interface Channel<Message> {
  post(message: Message): void;
  close(): void;
}

/** Opens a channel. `closed` is for when the other end closes it. */
export type Open<Job, Result> = (
  receive: (reply: Reply<Result>) => void,
  closed: () => void,
) => Channel<Request<Job>>;

/** Opens its channel when there is a job, so an idle caller does not keep the other end awake. */
export class Caller<Job, Result> {
  readonly #open: Open<Job, Result>;
  readonly #onStatus: (status: EngineStatus) => void;
  readonly #pending = new PendingCalls<Result>();
  #channel: Channel<Request<Job>> | undefined;
  #watchdog: ReturnType<typeof setTimeout> | undefined;

  constructor(open: Open<Job, Result>, onStatus: (status: EngineStatus) => void = () => undefined) {
    this.#open = open;
    this.#onStatus = onStatus;
  }

  connect(): Channel<Request<Job>> {
    if (this.#channel) return this.#channel;
    const channel = this.#open(
      (reply) => {
        if (this.#channel === channel) this.#receive(reply);
      },
      () => {
        if (this.#channel === channel) this.#fail("The engine stopped.");
      },
    );
    return (this.#channel = channel);
  }

  call(job: Job, signal?: AbortSignal): Promise<Result> {
    if (!this.#pending.size) this.#expectWord();
    return this.#pending.add(
      (id) => {
        this.connect().post({ type: "job", id, job });
      },
      (id) => this.#channel?.post({ type: "cancel", id }),
      signal,
    );
  }

  /** Fails the jobs in hand. The next one opens another channel. */
  disconnect(): void {
    this.#fail("The connection was closed.");
  }

  #receive(reply: Reply<Result>): void {
    this.#expectWord();
    if (reply.type === "status") this.#onStatus(reply.status);
    else if (reply.type === "result") this.#pending.resolve(reply.id, reply.result);
    else this.#pending.reject(reply.id, new Error(reply.message));
  }

  #expectWord(): void {
    clearTimeout(this.#watchdog);
    this.#watchdog = setTimeout(() => {
      if (this.#pending.size) this.#fail("The engine does not answer.");
    }, 3 * HEARTBEAT_MS);
  }

  #fail(message: string): void {
    this.#channel?.close();
    this.#channel = undefined;
    this.#onStatus(this.#pending.size ? { state: "failed", message } : { state: "asleep" });
    this.#pending.rejectAll(new Error(message));
  }
}

/** The other end: it does each job, until the job is cancelled or the channel closes. */
export class Responder<Job, Result> {
  readonly #running = new Map<number, AbortController>();

  constructor(
    private readonly work: (job: Job, signal: AbortSignal) => Promise<Result>,
    readonly post: (reply: Reply<Result>) => void,
  ) {}

  receive(request: Request<Job>): void {
    if (request.type === "cancel") this.#running.get(request.id)?.abort();
    else void this.#run(request.id, request.job);
  }

  close(): void {
    for (const job of this.#running.values()) job.abort();
  }

  async #run(id: number, job: Job): Promise<void> {
    const controller = new AbortController();
    this.#running.set(id, controller);
    const reply = await this.work(job, controller.signal).then(
      (result) => ({ type: "result", id, result }) as const,
      (error: unknown) => ({ type: "failure", id, message: messageOf(error) }) as const,
    );
    this.#running.delete(id);
    if (!controller.signal.aborted) this.post(reply);
  }
}

/** A port as a channel. A port can close before its end hears of it, and then posting throws. */
export function channelOf<Message>(
  port: chrome.runtime.Port,
  receive: (message: never) => void,
  closed: () => void,
): Channel<Message> {
  port.onMessage.addListener(receive as (message: unknown) => void);
  port.onDisconnect.addListener(() => {
    // Reading the reason keeps the browser from logging it as unhandled.
    if (chrome.runtime.lastError) console.debug(chrome.runtime.lastError.message);
    closed();
  });
  return {
    post(message) {
      try {
        port.postMessage(message);
      } catch {
        closed();
      }
    },
    close: () => {
      port.disconnect();
    },
  };
}

/** Does the jobs that come over a port. */
export function respondOn<Job, Result>(
  port: chrome.runtime.Port,
  work: (job: Job, signal: AbortSignal) => Promise<Result>,
  closed?: () => void,
): Responder<Job, Result> {
  const responder = new Responder(work, (reply) => {
    channel.post(reply);
  });
  const channel = channelOf<Reply<Result>>(port, responder.receive.bind(responder), () => {
    responder.close();
    closed?.();
  });
  return responder;
}
