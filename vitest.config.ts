import { defineConfig } from "vitest/config";

const MINUTE = 60_000;

export default defineConfig({
  test: {
    // A sandbox and its Pulumi keep about one core busy.
    maxWorkers: "100%",
    fsModuleCache: true,
    projects: [
      { test: { name: "unit", include: ["test/unit/**/*.test.ts"], testTimeout: MINUTE } },
      {
        test: {
          name: "e2e",
          include: ["test/e2e/**/*.test.ts"],
          testTimeout: 5 * MINUTE,
          hookTimeout: 5 * MINUTE,
          globalSetup: "test/support/global-setup.ts",
        },
      },
    ],
  },
});
