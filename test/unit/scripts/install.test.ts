import { mkdirSync, readdirSync, writeFileSync } from "node:fs";
import path from "node:path";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { ensureTool, ensureTools } from "../../../scripts/toolchain/install.js";
import { temporaryDirectory } from "../../support/processes.ts";

let cache, onPath;
beforeEach(() => {
  vi.stubEnv("PULUMI_KUBEARMOR_TOOLS", (cache = temporaryDirectory("tools")));
  vi.stubEnv("PATH", (onPath = temporaryDirectory("path")));
  vi.spyOn(console, "error").mockImplementation(() => {});
});
afterEach(() => vi.unstubAllEnvs());

function writeBinary(folder, version) {
  mkdirSync(folder, { recursive: true });
  writeFileSync(path.join(folder, "gadget"), `#!/bin/sh\necho ${version}\n`, { mode: 0o755 });
}

const build = (prefix) => writeBinary(path.join(prefix, "bin"), 2);
const gadget = (...runs) => ({
  version: "2",
  binaries: ["gadget"],
  suitable: (output) => output.trim() === "2",
  steps: runs.map((run) => ({ run })),
  byHand: "gadget 2",
});

test("a tool is installed once", async () => {
  const run = vi.fn(build);
  const folder = path.join(cache, "gadget-2", "bin");
  expect([await ensureTool("gadget", gadget(run)), await ensureTool("gadget", gadget(run))]).toEqual([folder, folder]);
  expect(run).toHaveBeenCalledOnce();
});

test("a copy on PATH is used only if it is suitable", async () => {
  writeBinary(onPath, 2);
  expect(await ensureTool("gadget", gadget(build))).toBe(onPath);
  writeBinary(onPath, 1);
  expect(await ensureTool("gadget", gadget(build))).toContain(cache);
});

test("a failed set-up leaves nothing that passes for the tool", async () => {
  const fail = () => Promise.reject(new Error("disk full"));
  await expect(ensureTool("gadget", gadget(build, fail))).rejects.toThrow("disk full\nInstall gadget 2");
  expect(readdirSync(cache)).toEqual([]);
});

test("what a killed set-up left is removed, and a live one's is kept", async () => {
  const [killed, live] = [2 ** 30, process.ppid].map((pid) => `gadget-2.attempt-${pid}`);
  for (const attempt of [killed, live]) build(path.join(cache, attempt));
  await ensureTool("gadget", gadget(build));
  expect(readdirSync(cache)).toContain(live);
  expect(readdirSync(cache)).not.toContain(killed);
});

test("of two set-ups at once, the first to finish is kept", async () => {
  const rivalFinishes = () => build(path.join(cache, "gadget-2"));
  await ensureTool("gadget", gadget(build, rivalFinishes));
  expect(readdirSync(cache)).toEqual(["gadget-2"]);
});

test("with no way to install, one message names everything that is needed", async () => {
  await expect(ensureTools(["node", "etcd"])).rejects.toThrow(
    "node is missing. Install Node.js 22.19 or later, or put micromamba or mamba or conda on PATH.\n" +
      "etcd is missing. Install etcd 3.5.13 or later, or put go on PATH.",
  );
});
