import { afterAll, beforeAll, expect, test } from "vitest";
import { runRestart } from "../../../sdk/index.ts";
import { isConfined, startSandbox } from "../../sandbox/index.ts";
import { FULL } from "../../support/long.ts";
import { createStack } from "../../support/pulumi.ts";
import { barePod, deployment } from "../../support/workloads.ts";
import { podUids, program, succeeds, WEBHOOK } from "./support.ts";

// A program with a mirror and no Node.js image keeps upstream's controller. Each test goes on from the one before.

let sandbox, stack;
const MIRROR = { registry: "mirror.example/kubearmor" };
const resources = async () => (await sandbox.api.get(WEBHOOK)).webhooks[0].rules[0].resources;
const newPodIsConfined = async (namespace: string) => {
  await sandbox.deploy(namespace, barePod("new"));
  return isConfined(sandbox.pods(namespace)[0]);
};

beforeAll(async () => {
  sandbox = await startSandbox({ nodes: 1, version: "1.34" });
  await sandbox.deploy("shop", deployment("web"));
  stack = await createStack({ kubeconfig: sandbox.kubeconfig, program: program(MIRROR) });
});
afterAll(() => sandbox?.stop());

test("where the API server takes its Bindings, it confines new pods, and a warning says how to leave it", async () => {
  expect(await succeeds(stack.up())).toMatch(/Upstream's controller serves the webhook[^]*images\.node/);
  expect(await resources()).toEqual(["pods", "pods/binding"]);
  expect(await newPodIsConfined("before")).toBe(true);
});

const restart = () =>
  runRestart({
    kubeconfig: sandbox.kubeconfig,
    namespaces: ["shop"],
    until: { confined: true },
    injector: { kubearmor: { webhook: "kubearmor" } },
    podTimeout: "30s",
  });

test("once the API server refuses them, a restart does not begin", async () => {
  await sandbox.restartApiServer("1.37");
  const before = await podUids(sandbox, "shop");
  await expect(restart()).rejects.toThrow(/cannot be bound.*may not add AppArmor.*injection\.server/);
  expect(await podUids(sandbox, "shop")).toEqual(before);
});

test("an update then takes the rule out, so that pods run, and says what to set", async () => {
  expect(await succeeds(stack.up())).toMatch(/not registered for Bindings.*injection\.server/);
  expect(await resources()).toEqual(["pods"]);
  expect(await newPodIsConfined("after")).toBe(false);
  await expect(restart()).rejects.toThrow(/refuses a Binding.*injection\.server/);
  expect(sandbox.pods().filter(({ metadata }) => metadata.name.includes("probe"))).toEqual([]);
});

test.runIf(FULL)("with a Node.js image, the built-in controller takes over and confines new pods", async () => {
  await succeeds(stack.preview("--expect-no-changes"));
  stack.setProgram(program({ ...MIRROR, images: { node: "mirror.example/node:24.16.0" } }));
  expect(await succeeds(stack.up())).not.toMatch(/Upstream's controller/);
  expect(await newPodIsConfined("built-in")).toBe(true);
});
