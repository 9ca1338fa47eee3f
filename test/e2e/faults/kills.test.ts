import { writeFileSync } from "node:fs";
import path from "node:path";
import { describe, expect, test } from "vitest";
import { isConfined, isReady, waitFor } from "../../sandbox/index.ts";
import type { Exchange } from "../../sandbox/proxy.ts";
import { ISOLATED } from "../../support/command.ts";
import { FULL } from "../../support/long.ts";
import { type RunningProcess, startProcess, temporaryDirectory } from "../../support/processes.ts";
import { createStack } from "../../support/pulumi.ts";
import { budget, deployment, statefulSet } from "../../support/workloads.ts";
import { isEviction, isLease, type Scenario, seeded, useScenarios } from "./scenario.ts";

const scenario = useScenarios();
const SDK = new URL("../../../dist/sdk/index.js", import.meta.url);

function startRun({ options }: Scenario, overrides = {}) {
  const program = `import { runRestart } from "${SDK}"; await runRestart(JSON.parse(process.env.OPTIONS));`;
  const env = { ...ISOLATED, OPTIONS: JSON.stringify({ ...options, ...overrides }) };
  return startProcess(process.execPath, ["--input-type=module", "--eval", program], { env });
}

/** Sends SIGKILL once a write that `matches` has landed, before its answer. False if the process ended by itself. */
async function killAfter(s: Scenario, running: RunningProcess, matches: (write: Exchange) => boolean) {
  let killing = false;
  s.proxy.inject(async (exchange) => {
    if (killing) return;
    if (!exchange.isWrite || !matches(exchange)) return exchange.forward();
    killing = true;
    await exchange.deliver();
    await running.kill();
  });
  const { code, output } = await running.exited;
  s.said.push(output);
  s.proxy.inject();
  expect(code, output).toBe(killing ? null : 0);
  return killing;
}

const isRenewal = (exchange: Exchange) => isLease(exchange) && exchange.method === "PATCH";
const nthWrite = (count: number) => (write: Exchange) => !isRenewal(write) && --count === 0;

interface Story {
  fleet: object[];
  /** About how many writes it takes. */
  writes: number;
  options?: object;
  /** Confined pods crash, so the end is a rollback. */
  crashing?: boolean;
}

const STORIES: Record<string, Story> = {
  evict: { fleet: [deployment("web", { replicas: 3 }), budget("web", { minAvailable: 2 })], writes: 11 },
  surge: { fleet: [deployment("web", { replicas: 1 })], writes: 8, options: { preflight: false } },
  "undo-evict": {
    fleet: [statefulSet("web", { replicas: 3 }), budget("web", { maxUnavailable: 1 })],
    writes: 11,
    options: { preflight: false, soak: "20s" },
    crashing: true,
  },
  "undo-surge": {
    fleet: [deployment("web", { replicas: 1 })],
    writes: 11,
    options: { preflight: false, soak: "20s" },
    crashing: true,
  },
};

async function killAndRunAgain(name: string, write: number) {
  const { fleet, options, crashing } = STORIES[name]!;
  const s = await scenario(`${name}-${write}`, fleet);
  if (crashing) s.behave((pod) => isConfined(pod) && { crashAfterMs: 300 });
  const killed = await killAfter(s, startRun(s, options), nthWrite(write));
  // This spares the wait for the Lease to expire, which has a test of its own.
  await s.sandbox.api.request("DELETE", s.leasePath);
  const report = await s.run(options);
  if (!crashing) {
    await s.expectFinished(report);
    return killed;
  }
  expect(report, JSON.stringify(report)).toMatchObject({
    state: "halted",
    reason: "workload-failed",
    workloads: [{ name: "web", outcome: "failed", reason: "crashed", rolledBack: true }],
  });
  const { pods } = await s.expectPromisesKept({ replacedTwice: ["web"] });
  expect(pods.filter((pod) => pod.confined)).toHaveLength(1);
  // A run that did not see the new pod Ready starts a clean one to compare, and takes that away too.
  expect(pods.filter((pod) => pod.deletedAt && !pod.createdAt)).toHaveLength(name === "undo-evict" ? 1 : 0);
  expect(s.pods("web").map((pod) => isReady(pod) && !isConfined(pod))).toEqual(s.originals.map(() => true));
  await s.expectNothingLeftBehind();
  return killed;
}

describe.concurrent("killed and run again, it ends as it would have", () => {
  test("after waiting for the dead run's lease to expire", async () => {
    const s = await scenario("expiry");
    await killAfter(s, startRun(s), isEviction);
    const { holderIdentity } = (await s.sandbox.api.get(s.leasePath)).spec;
    await s.expectFinished(await s.run());
    expect(s.said.join()).toContain(`held by ${holderIdentity}`);
  });

  const random = seeded();
  for (const [name, { writes }] of Object.entries(STORIES)) {
    // One from each half, leaving out the last writes, which do not always come.
    const sample = [0, 1].map((half) => 1 + Math.floor(((half + random()) * (writes - 2)) / 2));
    test.skipIf(FULL).each([...new Set(sample)])(`${name}: after write %i`, async (write) => {
      expect(await killAndRunAgain(name, write)).toBe(true);
    });

    test.runIf(FULL)(`${name}: after each write in turn`, { timeout: 1_800_000 }, async ({ annotate }) => {
      let write = 1;
      const next = () =>
        killAndRunAgain(name, write).catch((cause) => Promise.reject(new Error(`At ${write}`, { cause })));
      while (await next()) write += 1;
      await annotate(`Killed after each of ${write - 1} writes.`);
      expect(write).toBeGreaterThan(writes - 2);
    });
  }
});

test.runIf(FULL)("`pulumi up`, killed in mid-run, recovers by the steps in docs/restarts.md", async () => {
  const s = await scenario("pulumi-up");
  const { name, kubeconfig: contents, ...policy } = s.options;
  const kubeconfig = path.join(temporaryDirectory("kubeconfig"), "config");
  writeFileSync(kubeconfig, contents);
  const program = `import { StagedRestart } from "pulumi-kubearmor";
    export const { report } = new StagedRestart("fleet", ${JSON.stringify(policy)});`;
  const stack = await createStack({ kubeconfig, program, onOutput: (text) => s.said.push(text) });
  expect(await killAfter(s, stack.start("up", "--yes", "--skip-preview"), isEviction)).toBe(true);
  await waitFor("the plugins to end", () => s.proxy.watches().length === 0);

  expect((await stack.up()).output).toContain("the stack is currently locked");
  expect(await stack.run("cancel", "--yes")).toMatchObject({ code: 0 });
  expect(await stack.refresh("--clear-pending-creates")).toMatchObject({ code: 0 });
  const recovered = await stack.up();
  expect(recovered, recovered.output).toMatchObject({ code: 0 });

  const state = await stack.state();
  s.said.push(JSON.stringify(state));
  expect(state.pending_operations ?? []).toEqual([]);
  await s.expectFinished((await stack.outputs()).report);
});
