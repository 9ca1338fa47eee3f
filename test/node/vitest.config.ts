import { defineConfig } from "vitest/config";

const MINUTE = 60_000;

export default defineConfig({
  test: {
    include: ["test/node/*.test.ts"],
    // A network namespace has room for one node.
    fileParallelism: false,
    reporters: "verbose",
    testTimeout: 30 * MINUTE,
    hookTimeout: 30 * MINUTE,
  },
});
