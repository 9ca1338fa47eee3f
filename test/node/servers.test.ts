import { afterAll, beforeAll, describe, expect } from "vitest";
import { policyKey, receiptOf } from "../../sdk/model/receipt.ts";
import { runCommand } from "../support/command.ts";
import { story } from "../support/story.ts";
import { isReady, lacksAgent, NODE_IMAGE, PATIENCE_MS, startNode, type RealNode } from "./harness/index.ts";
import { agentPod, eventually, succeeds } from "./scenario.ts";
import { redis, request, SERVERS, sql } from "./servers.ts";

const INSTALL = { images: { node: NODE_IMAGE }, controller: { replicas: 1 }, readyTimeout: "20m", verify: "off" };

const PLATFORM = `import { HardeningBaseline, KubeArmor } from "pulumi-kubearmor";
const armor = new KubeArmor("armor", ${JSON.stringify(INSTALL)});
new HardeningBaseline("baseline", { action: "Block", rollout: false }, { dependsOn: armor.crds });`;

/** A trial would hear nothing of a program that runs only at the start. The bake outlasts the test. */
const UNTRIED = { trial: "0s", bake: "20m", probe: { timeout: "8m" } };
const SETPRIV = "/usr/bin/setpriv";
const ENVSUBST = "/usr/bin/envsubst";
const CONFINED = expect.stringMatching(/^kubearmor-\S+ \(enforce\)$/);

function blocking(app: string, path: string, rollout: object | false = false): string {
  const spec = { selector: { matchLabels: { app } }, process: { matchPaths: [{ path }] }, action: "Block" };
  const args = { metadata: { name: app, namespace: "shop" }, spec, rollout };
  return `import { SecurityPolicy } from "pulumi-kubearmor"; new SecurityPolicy("it", ${JSON.stringify(args)});`;
}

describe.skipIf(lacksAgent)("nginx, Redis and PostgreSQL", () => {
  const step = story(3 * PATIENCE_MS);
  let node: RealNode;

  beforeAll(async () => {
    node = await startNode("apparmor", { debianImages: true });
    await succeeds((await node.stack({ program: PLATFORM })).up());
    await node.deploy("shop", SERVERS);
  });
  afterAll(() => node?.stop());

  const podOf = async (app: string) => (await node.pods("shop", `app=${app}`))[0];
  const readyPodOf = async (app: string) => (await node.readyPods("shop", `app=${app}`, 1))[0];
  const receipt = async () => receiptOf(await agentPod(node));
  const denied = async () => (await receipt())?.denials?.map(({ resource }) => resource);
  const policies = () => node.api.list("/apis/security.kubearmor.com/v1/namespaces/shop/kubearmorpolicies");
  const orders = async () => sql(node, await readyPodOf("postgres"), "select item from orders");

  /** Replaces the pod once the kernel has a policy of the namespace. */
  async function restartUnderPolicy(app: string): Promise<void> {
    await eventually(async () => {
      const keys = (await policies()).map(({ metadata }) => policyKey(metadata));
      return (await receipt())?.policies.some((key) => keys.includes(key));
    }).toBe(true);
    await node.remove(await podOf(app));
  }

  /** Rolls the policy out, with a pod that starts during the bake. It must fail, and leave no policy. */
  async function failedRollout(app: string, path: string): Promise<string> {
    const stack = await node.stack({ program: blocking(app, path, UNTRIED) });
    const [{ code, output }] = await Promise.all([stack.up(), restartUnderPolicy(app)]);
    expect([code === 0, await policies()], output).toEqual([false, []]);
    await succeeds(stack.destroy());
    return output;
  }

  const lastExitOf = (pod: any) => pod?.status.containerStatuses?.[0].lastState.terminated?.exitCode;
  /** How a shell exits when it may not run a program. */
  const NOT_PERMITTED = 126;

  step("each is confined, and so are an init container and a native sidecar", async () => {
    const profileOf = async (command: string) =>
      (await node.vm.sh(`cat /proc/$(pgrep --oldest --exact ${command})/attr/current`)).trim();
    for (const command of ["nginx", "reload-nginx", "redis-server", "postgres"]) {
      expect(await profileOf(command), command).toEqual(CONFINED);
    }
    // The init container wrote its own profile into the page.
    expect(await request(await podOf("nginx"), "/")).toEqual(CONFINED);
  });

  step("each serves under the baseline at Block, and PostgreSQL has initialised its empty folder", async () => {
    expect(await request(await podOf("nginx"), "/greeting")).toBe("hello");
    const cache = await podOf("redis");
    const answers = [];
    for (const command of ["set a 1", "save", "get a"]) answers.push(await redis(node, cache, ...command.split(" ")));
    expect(answers).toEqual(["OK", "OK", "1"]);
    await sql(node, await podOf("postgres"), "create table orders as select 'tea' as item");
    expect(await orders()).toBe("tea");
  });

  step("the sidecar reaches nginx's files through /proc, and reloads it by a signal", async () => {
    const nginx = await podOf("nginx");
    expect(await request(nginx, "/colour")).toBe(404);
    await request(nginx, "/wanted", { method: "PUT", body: "blue" });
    await eventually(() => request(nginx, "/colour")).toBe("blue");
  });

  step("the baseline has denied them nothing, and its first denial is of a package manager", async () => {
    const statuses = (await node.pods("shop")).flatMap(({ status }) => status.containerStatuses);
    expect(statuses).toMatchObject(Array(3).fill({ ready: true, restartCount: 0 }));
    // The log is read in order, so this denial shows that all before it has been read.
    await node.exec(await podOf("redis"), "sh", "-c", "dpkg --version");
    await eventually(denied).toContain("/usr/bin/dpkg");
    expect(await denied()).toEqual(["/usr/bin/dpkg"]);
  });

  step("coverage calls each of them blocking, by the kernel's word", async () => {
    const { stdout } = await runCommand("coverage", "--json", "--kubeconfig", node.kubeconfig);
    expect(JSON.parse(stdout).workloads.filter(({ namespace }: any) => namespace === "shop")).toMatchObject(
      ["nginx", "redis", "postgres"].map((name) => ({ name, level: "blocking", evidence: "kernel" })),
    );
  });

  step("a rollout that crashes PostgreSQL as it starts is reverted, and it comes back with its data", async () => {
    expect(await failedRollout("postgres", SETPRIV)).toContain(
      `shop/StatefulSet/postgres was denied running ${SETPRIV}`,
    );
    expect([await orders(), lastExitOf(await podOf("postgres"))]).toEqual(["tea", NOT_PERMITTED]);
  });

  step("under a plain policy it crashes again and again, and the same pod recovers once that is deleted", async () => {
    const stack = await node.stack({ program: blocking("postgres", SETPRIV) });
    await succeeds(stack.up());
    await restartUnderPolicy("postgres");
    await eventually(async () => lastExitOf(await podOf("postgres"))).toBe(NOT_PERMITTED);
    const crashing = await podOf("postgres");
    expect(isReady(crashing)).toBe(false);
    await succeeds(stack.destroy());
    expect(await orders()).toBe("tea");
    expect((await podOf("postgres")).metadata.uid).toBe(crashing.metadata.uid);
  });

  step("a rollout that only skips a step of nginx's entry point is reverted too, and names the program", async () => {
    expect(await failedRollout("nginx", ENVSUBST)).toContain(`shop/Deployment/nginx was denied running ${ENVSUBST}`);
    const nginx = await readyPodOf("nginx");
    expect([await request(nginx, "/greeting"), lastExitOf(nginx)]).toEqual([404, undefined]);
    await node.remove(nginx);
    expect(await request(await readyPodOf("nginx"), "/greeting")).toBe("hello");
  });
});
