import { demoServer } from "./demo-server.js";
import { offline } from "./offline.js";

/** These headers make the pages cross-origin isolated, which the CPU needs for threads. */
const headers = {
  "Cross-Origin-Opener-Policy": "same-origin",
  "Cross-Origin-Embedder-Policy": "require-corp",
};

export default {
  base: "./",
  // A missing model file must be a 404, not the page.
  appType: "mpa",
  server: { headers },
  preview: { headers },
  plugins: [demoServer, offline],
  build: { rolldownOptions: { input: ["index.html", "bench.html"] } },
};
