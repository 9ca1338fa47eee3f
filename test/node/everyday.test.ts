import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect } from "vitest";
import { streamAlerts } from "../../sdk/kubearmor/feeds/watch.ts";
import { receiptOf } from "../../sdk/model/receipt.ts";
import { runCommand } from "../support/command.ts";
import type { Stack } from "../support/pulumi.ts";
import { story, type StepContext } from "../support/story.ts";
import { lacksAgent, NODE_IMAGE, PATIENCE_MS, startNode, type RealNode } from "./harness/index.ts";
import { agentPod, deployConfined, eventually, succeeds } from "./scenario.ts";
import { redis, request, SERVERS, sql } from "./servers.ts";

const INSTALL = { images: { node: NODE_IMAGE }, controller: { replicas: 1 }, readyTimeout: "20m", verify: "off" };
const ROLLOUT = { trial: "30s", bake: "20s", probe: { timeout: "8m" } };
const PAGE = "/shared/index.html";
const FORBIDDEN = 403;

const program = (component: string, args: object) =>
  `import { ${component} } from "pulumi-kubearmor"; new ${component}("it", ${JSON.stringify(args)});`;

/** Nothing in nginx's spec tells that it needs this file. */
const noPage = (rollout: object | false) =>
  program("SecurityPolicy", {
    metadata: { name: "no-page", namespace: "shop" },
    spec: { selector: { matchLabels: { app: "nginx" } }, file: { matchPaths: [{ path: PAGE }] }, action: "Block" },
    rollout,
  });

describe.skipIf(lacksAgent).each(["apparmor", "bpf"] as const)("servers and their policies on %s", (enforcer) => {
  const step = story(3 * PATIENCE_MS);
  let node: RealNode;
  let stack: Stack;

  beforeAll(async () => {
    node = await startNode(enforcer, { debianImages: true });
    await succeeds((await node.stack({ program: program("KubeArmor", INSTALL) })).up());
    await (enforcer === "apparmor" ? deployConfined(node, "shop", SERVERS) : node.deploy("shop", SERVERS));
    stack = await node.stack({ program: noPage(ROLLOUT) });
  });
  afterAll(() => node?.stop());

  const podOf = async (app: string) => (await node.readyPods("shop", `app=${app}`, 1))[0];
  const page = async () => ((await request(await podOf("nginx"), "/")) === FORBIDDEN ? "denied" : "served");
  const command = (...args: string[]) => succeeds(runCommand(...args, "--kubeconfig", node.kubeconfig));

  /** Gives the update's result, and each different answer that nginx gave meanwhile. */
  async function upUnderTraffic() {
    const answers = new Set<string>();
    let isRunning = true;
    const update = stack.up().finally(() => (isRunning = false));
    for (; isRunning; await sleep(2000)) answers.add(await page());
    return { ...(await update), answers: [...answers] };
  }

  /** Collects what the agent reports of the namespace with this action, until the step ends. */
  function targetsOf({ afterStep }: StepContext, wanted: string): string[] {
    const [targets, stop] = [[] as string[], new AbortController()];
    const onAlert = ({ action, target }) => void (action === wanted && targets.push(target));
    const done = streamAlerts({ kubeconfig: node.kubeconfig, namespaces: ["shop"], signal: stop.signal, onAlert });
    afterStep(() => (stop.abort(), done));
    return targets;
  }

  step("a policy that nginx needs is stopped by its trial, and denies nothing", async () => {
    const { code, output, answers } = await upUnderTraffic();
    expect([code === 0, answers], output).toEqual([false, ["served"]]);
    expect(output).toMatch(new RegExp(`shop/Deployment/nginx .*${PAGE}`));
    await succeeds(stack.destroy());
  });

  step("past a skipped trial, it is reverted", async () => {
    stack.setProgram(noPage({ ...ROLLOUT, trial: "0s", bake: "20m" }));
    const { code, output } = await upUnderTraffic();
    expect([code === 0, output]).toEqual([false, expect.stringMatching(new RegExp(`nginx was denied .*${PAGE}`))]);
    await eventually(page).toBe("served");
    await succeeds(stack.destroy());
  });

  step("applied at once, it is lifted by suspend, still audits, and stays lifted until resume", async (context) => {
    stack.setProgram(noPage(false));
    await succeeds(stack.up());
    await eventually(page).toBe("denied");

    const audited = targetsOf(context, "Audit");
    const start = Date.now();
    await command("suspend", "shop/no-page");
    const returned = Date.now();
    // On BPF-LSM no receipt tells the command when the agent has taken it.
    await (enforcer === "apparmor" ? expect(await page()) : eventually(page)).toBe("served");
    console.log(`suspend returned after ${returned - start} ms, and nginx served after ${Date.now() - start} ms.`);
    await eventually(async () => (await page(), audited)).toContain(PAGE);

    await succeeds(stack.up("--refresh"));
    expect(await page()).toBe("served");
    await command("resume", "shop/no-page");
    await eventually(page).toBe("denied");
    await succeeds(stack.destroy());
    await eventually(page).toBe("served");
  });

  step("the baseline goes to Block through a trial and its stages, and denies the servers nothing", async (context) => {
    const denied = targetsOf(context, "Block");
    const kernelDenials = async () => receiptOf(await agentPod(node))?.denials?.map(({ resource }) => resource) ?? [];
    stack.setProgram(program("HardeningBaseline", { action: "Block", rollout: ROLLOUT }));
    const { code, output, answers } = await upUnderTraffic();
    expect([code, answers], output).toEqual([0, ["served"]]);
    expect(output).toContain("The trial is clean");

    const cache = await podOf("redis");
    expect([await redis(node, cache, "set", "a", "1"), await redis(node, cache, "save")]).toEqual(["OK", "OK"]);
    const query = "create table orders as select 'tea' as item; select item from orders";
    expect(await sql(node, await podOf("postgres"), query)).toBe("tea");
    const statuses = (await node.pods("shop")).flatMap(({ status }) => status.containerStatuses);
    expect(statuses).toMatchObject(Array(3).fill({ ready: true, restartCount: 0 }));

    // Events arrive in order, so this denial shows that all before it have been heard.
    await eventually(async () => (await node.exec(cache, "sh", "-c", "dpkg --version"), denied)).toContain(
      "/usr/bin/dpkg",
    );
    expect([...new Set([...denied, ...(await kernelDenials())])].filter((path) => path !== PAGE)).toEqual([
      "/usr/bin/dpkg",
    ]);
  });
});
