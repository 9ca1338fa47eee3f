import { readdirSync, readFileSync } from "node:fs";
import path from "node:path";
import { afterAll, beforeAll, describe, expect } from "vitest";
import { learn, type Learning } from "../../sdk/index.ts";
import { readLists } from "../../sdk/policies/learn/file.ts";
import { runCommand } from "../support/command.ts";
import { temporaryDirectory } from "../support/processes.ts";
import { story } from "../support/story.ts";
import {
  lacksAgent,
  NODE_IMAGE,
  PATIENCE_MS,
  type RealNode,
  startNode,
  tryToRun,
  tryToWrite,
} from "./harness/index.ts";
import { besideFeed, CRON_JOB, NAMES, overhear, runReport, SCRIPTS, SERVING } from "./learning.ts";
import { eventually, succeeds } from "./scenario.ts";
import { redis, request, sql } from "./servers.ts";

const INSTALL = {
  ...{ images: { node: NODE_IMAGE }, controller: { replicas: 1 }, readyTimeout: "20m", verify: "off" },
  namespacePostures: { shop: { file: "block" } },
};
const PLATFORM = `import { KubeArmor } from "pulumi-kubearmor"; new KubeArmor("armor", ${JSON.stringify(INSTALL)});`;

const ALL = ["shop/*"];
const CONSENTS = {
  statefulSets: "restart",
  allowDowntime: ALL,
  allowDataLoss: ALL,
  allowTags: ALL,
  allowUnexercised: ALL,
};
const ROLLOUT = { bake: "5s", probe: { timeout: "8m" }, lists: CONSENTS };
const POLICIES = "/apis/security.kubearmor.com/v1/namespaces/shop/kubearmorpolicies";
const WEBHOOK = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/kubearmor";
const LOADER = "/usr/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2";
/** How a shell exits when it may not run a program. */
const NOT_PERMITTED = 126;

/** The five workloads on a node, and the learning of them. */
function scene(enforcer: "apparmor" | "bpf") {
  const out = temporaryDirectory("lists");
  const it = {} as { node: RealNode; overheard: Awaited<ReturnType<typeof overhear>> };
  const scaled = (replicas: number) => SERVING.map((each) => ({ ...each, spec: { ...each.spec, replicas } }));
  const podOf = async (app: string) => (await it.node.readyPods("shop", `app=${app}`, 1))[0];
  const files = () => readdirSync(path.join(out, "shop")).map((name) => path.join(out, "shop", name));

  beforeAll(async () => {
    it.node = await startNode(enforcer, { debianImages: true });
    await succeeds((await it.node.stack({ program: PLATFORM })).up());
    // A busy emulated node can miss the webhook's timeout, and a pod that is let in with no profile is not heard.
    const webhooks = [{ ...(await it.node.api.get(WEBHOOK)).webhooks[0], timeoutSeconds: 25, failurePolicy: "Fail" }];
    await it.node.api.patch(WEBHOOK, { webhooks });
    await it.node.apply([SCRIPTS, CRON_JOB, ...scaled(0)], "shop");
    it.overheard = await overhear(it.node, enforcer === "apparmor");
  });
  afterAll(() => it.overheard?.stop().finally(() => it.node.stop()) ?? it.node?.stop());

  async function replace(app: string): Promise<any> {
    await it.node.remove(await podOf(app));
    return podOf(app);
  }

  /** Two starts and a stop of each, PostgreSQL's first on an empty folder, with no traffic but one `kubectl exec`. */
  async function learnAll(isDone: (learning: Learning) => boolean): Promise<Learning> {
    const stop = new AbortController();
    let latest: Learning | undefined;
    const options = { kubeconfig: it.node.kubeconfig, namespaces: ["shop"], for: "30m", out, signal: stop.signal };
    const learning = learn({ ...options, onProgress: (each) => (latest = each), onWarning: console.warn });
    await eventually(() => latest).toBeDefined();
    for (const workload of scaled(1)) await it.node.deploy("shop", [workload]);
    await it.node.exec(await podOf("redis"), "sh", "-c", "dpkg --version; uname");
    for (const app of NAMES) await replace(app);
    await runReport(it.node);
    const { secondsLeft } = latest!;
    await eventually(
      () => latest!.secondsLeft < secondsLeft - 30 && (isDone(latest!) || latest!.secondsLeft < secondsLeft - 120),
    ).toBe(true);
    stop.abort();
    await learning;
    console.log(
      files()
        .map((file) => readFileSync(file, "utf8"))
        .join("\n"),
    );
    for (const app of [...NAMES, "report"]) console.log(besideFeed(app, programsOf(app), it.overheard.byAgent));
    return learning;
  }

  const enforce = async () => {
    const args = JSON.stringify({ files: [out], rollout: ROLLOUT });
    return (
      await it.node.stack({ program: `import { PolicySet } from "pulumi-kubearmor"; new PolicySet("lists", ${args});` })
    ).up();
  };
  const programsOf = (app: string) => readLists(files().find((file) => file.endsWith(`-${app}.yaml`))!)[0]!.programs;
  return { it, podOf, replace, learnAll, enforce, programsOf };
}

describe.skipIf(lacksAgent)("learning on AppArmor", () => {
  const step = story(4 * PATIENCE_MS);
  const { it, podOf, replace, learnAll, enforce, programsOf } = scene("apparmor");
  const rootOf = (command: string) => `/proc/$(pgrep --oldest --exact ${command})/root`;

  step("each list is whole, and has nothing of a visitor's", async () => {
    const { workloads } = await learnAll((learning) => learning.workloads.every(({ whole }) => whole));
    expect(workloads.flatMap(({ name, gaps }) => gaps.map(({ reason }) => `${name} ${reason}`))).toEqual([]);
    expect.soft(["/usr/bin/dpkg", "/usr/bin/uname"].filter((each) => programsOf("redis").has(each))).toEqual([]);
  });

  step("PolicySet enforces each after its dry run, and coverage shows that", async () => {
    const update = enforce();
    let isOver = false;
    void update.finally(() => (isOver = true));
    // The CronJob's turn is the first. Its runs go on until its list is written.
    const hasList = async () => (await it.node.api.list(POLICIES)).some(({ spec }) => spec.action === "Allow");
    while (!isOver && !(await hasList())) await runReport(it.node);
    console.log(await succeeds(update));
    const { stdout, stderr } = await runCommand("coverage", "--json", "--kubeconfig", it.node.kubeconfig);
    expect(stdout, stderr).not.toBe("");
    const levels = JSON.parse(stdout).workloads.filter(({ name }: any) => NAMES.includes(name));
    expect.soft(levels.map(({ level }: any) => level)).toEqual(NAMES.map(() => "least-privilege"));
  });

  step(
    "nothing is denied in new traffic, a restart, a graceful stop, or a start on a full or an empty folder",
    async () => {
      const { node } = it;
      await sql(node, await podOf("postgres"), "create table orders as select 'tea' as item; checkpoint");
      for (const app of NAMES) await replace(app);
      const [nginx, cache] = [await podOf("nginx"), await podOf("redis")];
      await request(nginx, "/wanted", { method: "PUT", body: "blue" });
      await eventually(() => request(nginx, "/colour")).toBe("blue");
      const answers: unknown[] = [
        await request(nginx, "/greeting"),
        await sql(node, await podOf("postgres"), "select item from orders"),
      ];
      for (const command of ["set a 1", "bgsave", "get a"])
        answers.push(await redis(node, cache, ...command.split(" ")));
      expect.soft(answers).toEqual(["hello", "tea", "OK", "Background saving started", "1"]);

      const postgres = SERVING.find(({ kind }) => kind === "StatefulSet");
      await node.apply([{ ...postgres, spec: { ...postgres.spec, replicas: 0 } }], "shop");
      await eventually(() => node.api.list("/api/v1/namespaces/shop/pods?labelSelector=app%3Dpostgres")).toEqual([]);
      await node.vm.sh("rm -r /srv/postgres/postgres");
      await node.deploy("shop", [postgres]);
      expect
        .soft(await sql(node, await podOf("postgres"), "select count(*) from pg_tables where tablename = 'orders'"))
        .toBe("0");
      await runReport(node);
      // The log is read in order, so this denial shows that all before it has been read.
      await tryToRun(await podOf("shelled"), "/usr/bin/dpkg");
      await eventually(() => [...it.overheard.denied]).toContain("shelled /usr/bin/dpkg");
      expect.soft([...it.overheard.denied]).toEqual(["shelled /usr/bin/dpkg"]);
    },
  );

  step(
    "the main process can run no copy, and nothing through the loader, and cannot write a listed program",
    async () => {
      const pod = await podOf("shelled");
      await it.node.vm.sh(`cp ${rootOf("app")}/usr/bin/true ${rootOf("app")}/tmp/copy`);
      const tries = [
        tryToRun(pod, "/tmp/copy"),
        tryToRun(pod, LOADER, "/usr/bin/true"),
        tryToWrite(pod, "/usr/bin/sort"),
      ];
      expect.soft(await Promise.all(tries)).toEqual(["denied", "denied", "denied"]);
    },
  );

  step("at least 95% of each image's programs are denied, and so are a copy, dpkg and the loader", async () => {
    const { node } = it;
    const found = await node.vm.sh(
      `cd ${rootOf("app")}/ && find app usr -type f -perm /111 ! -name '*.so' ! -name '*.so.*'`,
    );
    const all = found
      .trim()
      .split("\n")
      .map((name) => `/${name}`);
    for (const main of ["nginx", "redis-server", "postgres"])
      await node.vm.sh(`cp ${rootOf(main)}/usr/bin/true ${rootOf(main)}/tmp/copy`);
    for (const app of [...NAMES, "report"]) {
      const unlisted = all.filter((each) => !programsOf(app).has(each));
      const attempts = [...unlisted, `${LOADER} /usr/bin/true`, ...(app === "report" ? [] : ["/tmp/copy"])];
      const count = `t() { s=0; "$@" --version </dev/null >/dev/null 2>&1 || s=$?; [ $s = ${NOT_PERMITTED} ] || echo "ran $1"; }`;
      const text = [count, ...attempts.map((each) => `t ${each}`), "echo done"].join("\n");
      const output =
        app === "report" ? await runReport(node, text) : (await node.exec(await podOf(app), "sh", "-c", text)).output;
      console.log(`${app}: ${unlisted.length} of ${all.length} programs were tried, and: ${output}`);
      expect.soft([output.trim(), unlisted.length / all.length >= 0.95], app).toEqual(["done", true]);
    }
  });
});

describe.skipIf(lacksAgent)("learning on BPF-LSM", () => {
  const step = story(3 * PATIENCE_MS);
  const { it, learnAll, enforce } = scene("bpf");

  step("no list is whole, and each says why", async () => {
    const { workloads } = await learnAll(() => true);
    expect(workloads.map(({ gaps }) => gaps.map(({ reason }) => reason))).toEqual(Array(5).fill(["no-kernel-feed"]));
  });

  step("PolicySet enforces none, and says so", async () => {
    expect(await succeeds(enforce())).toContain("The list of shop/Deployment/nginx is not enforced: it is not whole.");
    expect(await it.node.api.list(POLICIES)).toEqual([]);
  });
});
