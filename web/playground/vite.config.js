import { demoServer } from "./demo-server.js";

export default {
  base: "./",
  // A missing model file must be a 404, not the page.
  appType: "mpa",
  plugins: [demoServer],
  build: { rolldownOptions: { input: ["index.html", "bench.html"] } },
};
