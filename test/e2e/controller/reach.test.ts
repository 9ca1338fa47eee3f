// The controller must know where a pod could go before the scheduler has seen it. Here the real scheduler is asked too.
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { NodeIndex } from "../../../sdk/kubearmor/injection/node-index.ts";
import { eligibleNodes } from "../../../sdk/kubearmor/injection/eligible-nodes.ts";
import { isConfined, isReady, LEAN_INSTALL, startSandbox, waitFor, type Sandbox } from "../../sandbox/index.ts";
import { namesIn } from "../../support/controller.ts";
import { FULL } from "../../support/long.ts";
import { barePod } from "../../support/workloads.ts";
import { dryRun, untilOutcome } from "./cluster.ts";
import { NODES, randomPlacements } from "./random-pods.ts";

const SEED = Number(process.env.SEED ?? 11);
const PLACEMENTS = await randomPlacements(SEED, FULL ? 600 : 80);

const NAMES = NODES.map(({ name }) => name);
const LOADING = NAMES.filter((name) => name.startsWith("armor") || name === "cordoned");
/** A bare pod's own affinity is never changed, which would leave that untested. */
const OWNED = {
  ownerReferences: [{ apiVersion: "apps/v1", kind: "ReplicaSet", name: "web", uid: "web", controller: true }],
};
const markers = (nodes: string[]) => Object.fromEntries(nodes.map((node) => [`marker.test/${node}`, "1"]));

let sandbox: Sandbox;
/** For each placement, the nodes that the scheduler would allow. */
let reaches: string[][];
let installed: string | undefined;

beforeAll(async () => {
  const nodes = NODES.map((node) => ({ ...node, capacity: markers(NAMES.filter((name) => name !== node.name)) }));
  sandbox = await startSandbox({ nodes });
  await sandbox.nodes.cordon("cordoned");
  await install("skip");
  reaches = await askScheduler("given", PLACEMENTS);
});
afterAll(() => sandbox?.stop());

async function install(mixedNodes: "skip" | "steer"): Promise<void> {
  if (installed === mixedNodes) return;
  installed = mixedNodes;
  sandbox.agents.mend("broken");
  await sandbox.installKubeArmor({ ...LEAN_INSTALL, mixedNodes });
  sandbox.agents.break("broken");
  await untilOutcome(sandbox, "agents-down", { nodeName: "broken" });
}

/**
 * Each node lacks one resource, named after it, and the pod asks for them all. The scheduler checks resources after
 * names, taints and affinity, so its complaint lists exactly the nodes that passed those.
 */
async function askScheduler(prefix: string, placements: any[]): Promise<string[][]> {
  const container = { resources: { limits: markers(NAMES) } };
  const pods = await sandbox.apply(
    placements.map((pod, index) => barePod(`${prefix}-${index}`, { pod, container })),
    "kube-public",
  );
  const complaint = ({ metadata }) =>
    sandbox.mirrors.pods.byUid(metadata.uid)?.status.conditions?.find(({ reason }) => reason === "Unschedulable");
  await waitFor("the scheduler's answers", () => pods.every(complaint));
  const answers = pods.map((pod) =>
    [...complaint(pod).message.matchAll(/Insufficient marker\.test\/([\w-]+)/g)].map(([, node]) => node).sort(),
  );
  await sandbox.api.delete("/api/v1/namespaces/kube-public/pods");
  return answers;
}

test("the nodes that a pod could reach are those that the scheduler allows", async () => {
  const index = new NodeIndex();
  for (const node of await sandbox.api.list("/api/v1/nodes")) index.set(node, "loads");
  for (const [number, placement] of PLACEMENTS.entries()) {
    const { open } = eligibleNodes(barePod("pod", { pod: placement }).spec, index);
    expect(open.flatMap(namesIn).sort(), JSON.stringify(placement)).toEqual(reaches[number]);
  }
  expect(new Set(reaches.map(String)).size).toBeGreaterThan(20);
});

describe.each(["skip", "steer"] as const)("with mixedNodes %s", (mixedNodes) => {
  beforeAll(() => install(mixedNodes));

  test("a profile costs a pod only the nodes that could not load it, and never its last", async () => {
    const answers = await Promise.all(PLACEMENTS.map((placement) => dryRun(sandbox, placement, OWNED)));
    const cases = answers.map(({ pod }, number) => ({ pod, given: PLACEMENTS[number], reach: reaches[number]! }));
    const confined = cases.filter(({ pod }) => isConfined(pod));
    const left = await askScheduler(
      mixedNodes,
      confined.map(({ given, pod }) => ({ ...given, affinity: pod.spec.affinity })),
    );
    for (const [number, { given, reach }] of confined.entries()) {
      const loading = reach.filter((node) => LOADING.includes(node));
      expect(left[number], JSON.stringify(given)).toEqual(loading);
      expect(loading.length > 0, JSON.stringify(given)).toBe(reach.length > 0);
    }
    const allLoad = cases.filter(({ reach }) => reach.length > 0 && reach.every((node) => LOADING.includes(node)));
    expect(allLoad.filter(({ pod }) => !isConfined(pod)).map(({ given }) => given)).toEqual([]);
    expect(allLoad.length).toBeGreaterThan(3);
    expect(confined.length).toBeGreaterThan(allLoad.length);
  });

  test("every pod that has a node to go to starts, and none with a profile is bound where it cannot load", async () => {
    const placeable = PLACEMENTS.filter((_, number) => reaches[number]!.length > 0);
    await sandbox.apply(
      placeable.map((pod, index) => barePod(`pod-${index}`, { pod })),
      mixedNodes,
    );
    const pods = () => sandbox.pods(mixedNodes);
    const strays = () =>
      pods().filter((pod) => isConfined(pod) && ![...LOADING, undefined].includes(pod.spec.nodeName));
    await waitFor("every pod", () => strays().length > 0 || pods().filter(isReady).length === placeable.length);
    expect(strays()).toEqual([]);
    expect(pods().some(isConfined)).toBe(true);
  });
});
