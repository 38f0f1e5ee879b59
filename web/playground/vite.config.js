export default {
  base: "./",
  // A missing model file must be a 404, not the page.
  appType: "mpa",
  build: { rolldownOptions: { input: ["index.html", "bench.html"] } },
};
