import path from "node:path";
import { defineConfig } from "vitest/config";
import { WORKERS } from "./vitest.unit.config.ts";

const MINUTE = 60_000;

const inSandbox = { testTimeout: 5 * MINUTE, hookTimeout: 5 * MINUTE, globalSetup: "test/support/global-setup.ts" };

export default defineConfig({
  test: {
    // Each file has a process of its own, which would otherwise compile every package again.
    env: { NODE_COMPILE_CACHE: path.join(import.meta.dirname, "node_modules", ".cache", "node") },
    maxWorkers: WORKERS,
    fsModuleCache: true,
    projects: [
      "vitest.unit.config.ts",
      { test: { name: "e2e", include: ["test/e2e/**/*.test.ts"], ...inSandbox } },
      {
        test: {
          name: "install-1.34",
          // Those that depend on the server's version, and do not choose it themselves.
          include: ["test/e2e/install/{life,objects,proof,restart-cases,takeover}.test.ts"],
          env: { KUBERNETES_VERSION: "1.34", REPEAT: "1" },
          ...inSandbox,
        },
      },
    ],
  },
});
