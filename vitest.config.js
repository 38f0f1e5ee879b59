export default {
  test: {
    include: ["tests/{browser,node}/*.test.ts"],
    globalSetup: "tests/browser/models.js",
    // A software GPU takes every core, and is slow even so.
    fileParallelism: false,
    testTimeout: 600_000,
    hookTimeout: 300_000,
    reporters: "verbose",
  },
};
