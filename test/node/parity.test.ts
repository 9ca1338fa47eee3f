// The same pods try the same operations before the install, under the runtime's default profile, and after it.
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { podKey } from "../../sdk/model/enforcer.ts";
import { receiptOf } from "../../sdk/model/receipt.ts";
import { waitFor } from "../support/wait.ts";
import { deployment } from "../support/workloads.ts";
import { PAUSE_IMAGE } from "./harness/images.ts";
import { lacksAgent, PATIENCE_MS, startNode, type RealNode } from "./harness/index.ts";
import { allowedOnlyBy, rowsOf, startBystanders, startSubjects, tableOf, type Table } from "./parity.ts";
import { POLICY_SETS, policyRules, renderingsOf } from "./rendering.ts";
import { agentPod, deployConfined, eventually, IN_SHOP, INSTALL, succeeds, touch } from "./scenario.ts";

const PROGRAM = `import { KubeArmor } from "pulumi-kubearmor";
new KubeArmor("armor", ${JSON.stringify({ ...INSTALL, verify: "off" })});`;

/** The rows that the manual lists with a reason. Each of its lines stands for every combination of its words. */
function listedDifferences(): string[] {
  const manual = readFileSync(new URL("../../docs/confinement.md", import.meta.url), "utf8");
  const section = manual.split(/^## /m).find((each) => each.startsWith("Where it is stricter"))!;
  const lines = section.split("\n").filter((line) => line.startsWith("| `"));
  return lines.flatMap((line) => {
    const cells = line.split("|").slice(1, -1);
    expect(cells.pop(), `the reason in ${line}`).toMatch(/\w/);
    const words = cells.map((cell) => cell.match(/(?<=`)[\w-]+(?=`)/g) ?? []);
    return words.reduce((rows, next) => rows.flatMap((row) => next.map((word) => `${row} ${word}`)));
  });
}

describe.skipIf(lacksAgent)("the sidecar's profiles", () => {
  let node: RealNode;
  let runtime: Table;
  let ours: Table;

  beforeAll(async () => {
    node = await startNode("apparmor");
    await startBystanders(node);
    await startSubjects(node, "before", node.deploy);
    runtime = await tableOf(node, "before");
    await node.api.delete("/api/v1/namespaces/before");
    await succeeds((await node.stack({ program: PROGRAM })).up());
    await startSubjects(node, "after", (...args) => deployConfined(node, ...args));
    ours = await tableOf(node, "after");
  });
  afterAll(() => node?.stop());

  test("the table shows what a profile denies, and would show a looser one", async () => {
    const [pod] = await node.pods("bystanders", "app=no-profile");
    const rows = Object.entries(await rowsOf(pod, "admin")).map(([row, result]) => [`alone admin ${row}`, result]);
    expect(allowedOnlyBy(Object.fromEntries(rows), runtime).map((row) => row.split(" ")[2])).toEqual([
      ...["bind-mount", "mount", "pivot-root", "read-firmware", "read-securityfs", "user-namespace", "write-proc-irq"],
      ...["write-sys", "write-sysctl", "write-sysctl-net", "write-sysctl-shm", "write-sysrq"],
    ]);
  });

  test("each container of the second table has a KubeArmor profile, but for the ephemeral one", async () => {
    const pods = await node.pods("after");
    await eventually(async () => receiptOf(await agentPod(node))).toMatchObject({
      seen: pods.map(({ metadata }) => podKey(metadata.uid)).sort(),
      passedThrough: [],
    });
    const containers = pods.flatMap(({ spec }) => [...spec.containers, ...(spec.initContainers ?? [])]);
    expect(containers.filter(({ securityContext }) => !securityContext?.appArmorProfile)).toEqual([]);
  });

  test("with no policy, a container can do nothing that the runtime's default profile denies", () => {
    expect(Object.keys(ours)).toEqual(Object.keys(runtime));
    expect(allowedOnlyBy(ours, runtime)).toEqual([]);
  });

  test("it can do all that the runtime's default profile allows, but for what the manual lists", () => {
    expect(allowedOnlyBy(runtime, ours).sort()).toEqual(listedDifferences().sort());
  });

  describe("have the rules that the agent would have loaded", () => {
    let rules: Awaited<ReturnType<typeof policyRules>>;
    const NONE = ["NAME: capability,", "NAME: file,", "NAME: network,"];

    beforeAll(async () => {
      await node.api.delete("/api/v1/namespaces/after");
      const postures = ["file", "network", "capabilities"].map((each) => [`kubearmor-${each}-posture`, "block"]);
      await node.api.post("/api/v1/namespaces", {
        metadata: { name: "shop", annotations: Object.fromEntries(postures) },
      });
      await deployConfined(node, "shop", [
        deployment("web", { ...IN_SHOP, replicas: 1, container: { image: PAUSE_IMAGE } }),
      ]);
      const [pod] = await node.pods("shop");
      const offered = async () => {
        await touch(node, pod);
        await sleep(3000);
        return (await renderingsOf(node, pod).catch(() => undefined))?.agent.includes("Dispatcher profile");
      };
      await waitFor("the agent to offer a profile", offered, PATIENCE_MS);
      rules = await policyRules(node, pod);
    });

    test.each(Object.entries(POLICY_SETS))("for %s", async (_, policies) => {
      await eventually(rules).toEqual({ agent: NONE, sidecar: NONE });
      const applied = await node.apply(policies, "shop");
      onTestFinished(async () => {
        for (const each of applied) await node.api.delete(`${await node.api.collectionOf(each)}/${each.metadata.name}`);
      });
      await eventually(async () => {
        const { agent, sidecar } = await rules();
        expect(sidecar).not.toEqual(NONE);
        expect(sidecar).toEqual(agent);
        return true;
      }).toBe(true);
    });
  });
});
