import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { AgentFeeds } from "../../sandbox/agent-feeds.ts";
import { AgentMonitor } from "../../sandbox/agent-monitor.ts";
import { startSandbox } from "../../sandbox/index.ts";
import { FULL } from "../../support/long.ts";
import { temporaryDirectory } from "../../support/processes.ts";
import { createStack } from "../../support/pulumi.ts";
import { deployment } from "../../support/workloads.ts";
import { policiesIn, QUICK } from "../install/support.ts";
import { succeeding } from "./support.ts";

const EDITED = readFileSync(new URL("../../../examples/stack-waves/index.ts", import.meta.url), "utf8");
const EARLIER = EDITED.replace('"v1.7.4"', '"v1.7.3"').replace(', "/usr/bin/apt-get"', "");
const PACE = { upgradePace: QUICK, policyPace: { trial: "0s", bake: "0s" } };

async function clusterWithStack(name: string, backend: string, after: string[]) {
  const sandbox = await startSandbox({ nodes: 1 });
  const feeds = await new AgentFeeds(sandbox).start();
  new AgentMonitor(sandbox, feeds);
  onTestFinished(() => feeds.stop().then(() => sandbox.stop()));
  const stack = await createStack({
    ...{ project: "stack-waves", stack: name, program: EARLIER, kubeconfig: sandbox.kubeconfig },
    ...{ config: { ...PACE, after }, env: { PULUMI_BACKEND_URL: backend } },
  });
  /** Resolves with the agents' version, and the programs that the policies block. */
  async function up() {
    await succeeding(stack.up());
    const policies = await sandbox.api.list(policiesIn("default"));
    const rules = policies.flatMap(({ spec }) => spec.process.matchPaths.map((rule) => ({ ...spec, ...rule })));
    const [agent] = sandbox.pods("kubearmor", "kubearmor");
    const blocked = rules.filter(({ action }) => action === "Block").map(({ path }) => path);
    return [agent.spec.containers[0].image.split(":").at(-1), ...blocked];
  }
  return { sandbox, stack, up };
}

test.runIf(FULL)(
  "stack-waves keeps an upgrade and a policy from production until staging has completed both",
  { timeout: 900_000 },
  async () => {
    const backend = pathToFileURL(temporaryDirectory("backend")).href;
    const staging = await clusterWithStack("staging", backend, []);
    const production = await clusterWithStack("production", backend, ["organization/stack-waves/staging"]);
    const [earlier, edited] = [
      ["v1.7.3", "/usr/bin/apt"],
      ["v1.7.4", "/usr/bin/apt", "/usr/bin/apt-get"],
    ];
    for (const { sandbox, stack, up } of [staging, production]) {
      expect(await up()).toEqual(earlier);
      await sandbox.deploy("default", deployment("web", { replicas: 1 }));
      stack.setProgram(EDITED);
    }
    expect(await production.up()).toEqual(earlier);
    expect(await staging.up()).toEqual(edited);
    expect(await production.up()).toEqual(edited);
  },
);
