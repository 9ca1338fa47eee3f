import { once } from "node:events";
import { connect, type ClientHttp2Session } from "node:http2";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { ISOLATED, MAIN } from "../support/command.ts";
import { startProcess } from "../support/processes.ts";
import type { Stack } from "../support/pulumi.ts";
import { application, lacksAgent, lacksRelay, MARKED, NODE_IMAGE, startNode, tryToRun } from "./harness/index.ts";
import type { RealNode } from "./harness/index.ts";
import { NODE_ADDRESS } from "./harness/network.ts";
import { agentPod, blockPolicy, eventually, IN_SHOP, succeeds } from "./scenario.ts";

/** Only what this node forces: it cannot pull the stock Node image, and it is slow. */
const FORCED = { images: { node: NODE_IMAGE }, controller: { replicas: 1 }, readyTimeout: "20m" };

const program = (args: object) => `import { KubeArmor, SecurityPolicy } from "pulumi-kubearmor";
const armor = new KubeArmor("armor", ${JSON.stringify({ ...FORCED, ...args })});
new SecurityPolicy("block", ${JSON.stringify({ ...blockPolicy([MARKED]), rollout: false })}, { dependsOn: armor.crds });`;

/** Whether the feed's server answers a ping, which gRPC does for any client that it has let in. */
async function answers(session: ClientHttp2Session): Promise<boolean> {
  const pong = once(session, "connect").then(() => new Promise((resolve) => session.ping((error) => resolve(!error))));
  const closed = once(session, "close").then(() => false);
  const answered = await Promise.race([pong, closed]).catch(() => false);
  session.on("error", () => {}).destroy();
  return answered === true;
}

describe.skipIf(lacksAgent)("a default install", () => {
  let node: RealNode;
  let stack: Stack;
  let web: any;

  beforeAll(async () => {
    node = await startNode("apparmor");
    await node.apply([], "shop");
    stack = await node.stack({ program: program({}) });
  });
  afterAll(() => node?.stop());

  /** Runs `alerts` until it has printed a denial of the application, and gives all that it printed. */
  async function printedDenial(): Promise<string> {
    const args = [MAIN, "alerts", "--kubeconfig", node.kubeconfig, "--workload", "shop/web"];
    const alerts = startProcess(process.execPath, args, { env: ISOLATED });
    onTestFinished(() => alerts.kill());
    await eventually(async () => [await tryToRun(web, MARKED), alerts.output()]).toEqual([
      "denied",
      expect.stringMatching(/Block +block +shop\/Deployment\/web .*Process \/usr\/bin\/marked .*Permission denied/),
    ]);
    return alerts.output();
  }

  test("passes verify, with an agent that has its own priority", async () => {
    await succeeds(stack.up());
    const { resources } = await stack.state();
    expect(resources.find(({ type }: any) => type.endsWith(":Verification")).outputs).toMatchObject({
      outcome: "passed",
    });
    expect((await agentPod(node)).spec).toMatchObject({ priority: 1e9, preemptionPolicy: "Never" });
  });

  test("alerts shows what the kernel denied", async () => {
    await node.deploy("shop", [application("web", { ...IN_SHOP, replicas: 1 })]);
    [web] = await node.pods("shop", "app=web");
    await printedDenial();
  });

  test("the agent's feed lets a client in only with a certificate", async () => {
    const { data } = await node.api.get("/api/v1/namespaces/kubearmor/secrets/kubearmor-log-certificates");
    const [ca, cert, key] = ["ca.crt", "client.crt", "client.key"].map((file) => atob(data[file]));
    const feed = `//${NODE_ADDRESS}:32767`;
    expect({
      plain: await answers(connect(`http:${feed}`)),
      withNone: await answers(connect(`https:${feed}`, { ca })),
      withOne: await answers(connect(`https:${feed}`, { ca, cert, key })),
    }).toEqual({ plain: false, withNone: false, withOne: true });
  });

  test.skipIf(lacksRelay)(
    "a relay that is added hears the agent through its proxy, and restarts no agent",
    async () => {
      const { uid } = (await agentPod(node)).metadata;
      stack.setProgram(program({ relay: { enabled: true } }));
      await succeeds(stack.up());
      expect(await printedDenial()).toContain("the relay");
      expect((await agentPod(node)).metadata.uid).toBe(uid);
    },
  );
});
