import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { expect } from "vitest";

/** `decider-wgpu serve` on a free port. */
export async function startServer(model, ...flags) {
  const args = ["serve", model, "--port", "0", "--device", "cpu", ...flags];
  const server = spawn(process.env.DECIDER_WGPU, args, { stdio: ["ignore", "ignore", "pipe"] });
  const [line] = await once(createInterface(server.stderr), "line");
  expect(line).toMatch(/^Serving/);
  return { url: line.split(" ").at(-1), stop: () => server.kill() };
}
