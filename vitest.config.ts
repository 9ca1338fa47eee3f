import { defineConfig } from "vitest/config";

const MINUTE = 60_000;

const inSandbox = { testTimeout: 5 * MINUTE, hookTimeout: 5 * MINUTE, globalSetup: "test/support/global-setup.ts" };

export default defineConfig({
  test: {
    // A sandbox and its Pulumi keep about one core busy.
    maxWorkers: "100%",
    fsModuleCache: true,
    projects: [
      { test: { name: "unit", include: ["test/unit/**/*.test.ts"], testTimeout: MINUTE } },
      { test: { name: "e2e", include: ["test/e2e/**/*.test.ts"], ...inSandbox } },
      {
        test: {
          name: "install-1.34",
          include: ["test/e2e/install/*.test.ts"],
          // These choose their own versions.
          exclude: ["**/{upgrade,upstream}.test.ts"],
          env: { KUBERNETES_VERSION: "1.34" },
          ...inSandbox,
        },
      },
    ],
  },
});
