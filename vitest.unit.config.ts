import { globSync, readFileSync } from "node:fs";
import path from "node:path";
import { defineConfig } from "vitest/config";

// Most files take less time to run than to load, so they share a worker and its modules. A file that replaces modules,
// or uses Pulumi's runtime, changes what the next file would find there, and so gets a worker of its own.
const CHANGES_ITS_PROCESS = /vi\.(mock|doMock|resetModules)\(|from "@pulumi\/|\/mocked\.ts"/;

const ALL = "test/unit/**/*.test.ts";
const isolated = globSync(ALL, { cwd: import.meta.dirname }).filter((file) =>
  CHANGES_ITS_PROCESS.test(readFileSync(path.join(import.meta.dirname, file), "utf8")),
);

export default defineConfig({
  test: {
    name: "unit",
    // Projects that run together must agree on this, so it is as in vitest.config.ts.
    maxWorkers: "200%",
    testTimeout: 60_000,
    fsModuleCache: true,
    projects: [
      { test: { name: "shared", include: [ALL], exclude: isolated, isolate: false, unstubEnvs: true } },
      { test: { name: "isolated", include: isolated } },
    ],
  },
});
