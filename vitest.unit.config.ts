import { globSync, readFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import path from "node:path";
import { defineConfig } from "vitest/config";

/** An end-to-end file spends about half its time waiting. Vitest caps a percentage at 100, and all projects must agree. */
export const WORKERS = 2 * availableParallelism();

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
    maxWorkers: WORKERS,
    testTimeout: 60_000,
    fsModuleCache: true,
    projects: [
      { test: { name: "shared", include: [ALL], exclude: isolated, isolate: false, unstubEnvs: true } },
      { test: { name: "isolated", include: isolated } },
    ],
  },
});
