export default {
  test: {
    include: ["tests/{browser,node}/*.test.ts"],
    globalSetup: "tests/browser/models.js",
    // Most files keep one core busy, with wasm on the CPU or with a bundler. A software GPU takes
    // every core, so more than two files at a time would only starve each other.
    maxWorkers: 2,
    testTimeout: 600_000,
    hookTimeout: 300_000,
    reporters: "verbose",
  },
};
