import { demoServer } from "./demo-server.js";

/** They isolate the pages, which lets the CPU use threads. Downloads with CORS still work. */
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
  plugins: [demoServer],
  build: { rolldownOptions: { input: ["index.html", "bench.html"] } },
};
