// The real controller and sidecar, with their own rights, make Audit rules heard. The kernel is simulated.
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { connect } from "../../../sdk/cluster/index.ts";
import { AGENT_DEFAULTS } from "../../../sdk/kubearmor/agent-config.ts";
import { feedsOf } from "../../../sdk/kubearmor/feeds/listener.ts";
import type { Alert } from "../../../sdk/model/alert.ts";
import type { Cluster } from "../../../sdk/model/cluster.ts";
import { BASELINE_NAMES, baselineArgs, baselinePolicy } from "../../../sdk/policies/baseline.ts";
import { labelsOf } from "../../../sdk/policies/rollout/names.ts";
import { restoreVisibility, widenVisibility } from "../../../sdk/policies/trial/visibility.ts";
import { AgentFeeds } from "../../sandbox/agent-feeds.ts";
import { type Sandbox, waitFor } from "../../sandbox/index.ts";
import { kubeArmorProfiles } from "../../sandbox/pods.ts";
import { story } from "../../support/story.ts";
import { barePod } from "../../support/workloads.ts";
import { CONTROLLER, startCluster } from "./cluster.ts";

const KEY = "kubearmor-visibility";
const WITH_FILES = "file,network,process,auto";
const MERGE = { "content-type": "application/merge-patch+json" };
const apiVersion = "security.kubearmor.com/v1";
const BASELINE = BASELINE_NAMES.map((name) => ({ apiVersion, ...baselinePolicy(baselineArgs.parse({}), name) }));

let sandbox: Sandbox;
let cluster: Cluster;

beforeAll(async () => {
  ({ sandbox } = await startCluster({ nodes: [{ name: "node" }] }, { logTls: false }));
  cluster = await connect({ kubeconfig: sandbox.kubeconfig });
});
afterAll(async () => {
  await cluster?.close();
  await sandbox?.stop();
});

const pathOf = (name: string) => `/api/v1/namespaces/${name}`;
const visibilityOf = async (name: string) => (await sandbox.api.get(pathOf(name))).metadata.annotations?.[KEY];
const until = (name: string, wanted: string | undefined) =>
  waitFor(`${name} to have ${wanted}`, async () => (await visibilityOf(name)) === wanted);
const create = (name: string, annotations = {}) =>
  sandbox.api.post("/api/v1/namespaces", { metadata: { name, annotations } });
const auditing = (spec: object) => ({
  ...{ apiVersion, kind: "KubeArmorPolicy", metadata: { name: "own" } },
  spec: { selector: { matchLabels: { app: "web" } }, ...spec, action: "Audit" },
});
const FILE_RULE = auditing({ file: { matchPaths: [{ path: "/proc/1/environ" }] } });

const test = story();

test("a team's Audit rule turns its kind on in that namespace alone, until it goes or blocks", async () => {
  await Promise.all([create("team"), create("other")]);
  await sandbox.apply(FILE_RULE, "team");
  await until("team", WITH_FILES);
  expect(await visibilityOf("other")).toBeUndefined();
  await sandbox.apply({ ...FILE_RULE, spec: { ...FILE_RULE.spec, action: "Block" } }, "team");
  await until("team", undefined);
});

test("so does a copy of the command trial, whose caller may not patch the namespace", async () => {
  await create("trying");
  const metadata = { name: "own", labels: labelsOf("file-0123456789", "trial") };
  await sandbox.apply({ ...FILE_RULE, metadata }, "trying");
  await until("trying", WITH_FILES);
});

test("a trial keeps what it needs past the last Audit rule, and the rules get what they need past the trial", async () => {
  await sandbox.apply(FILE_RULE, "other");
  await until("other", WITH_FILES);
  await widenVisibility(cluster, { id: "t", name: "other", kinds: ["file"], config: AGENT_DEFAULTS });
  await sandbox.api.delete(`/apis/${apiVersion}/namespaces/other/kubearmorpolicies/own`);
  await sandbox.apply(auditing({ capabilities: { matchCapabilities: [{ capability: "net_raw" }] } }), "other");
  await until("other", `capabilities,${WITH_FILES}`);
  await restoreVisibility(cluster, "t");
  await until("other", "capabilities,network,process,auto");
});

test("the default baseline has files heard in later namespaces too, but for those with a visibility of their own", async () => {
  await create("quiet", { [KEY]: "none" });
  await sandbox.apply(BASELINE);
  await create("later");
  await Promise.all([until("team", WITH_FILES), until("later", WITH_FILES)]);
  expect(await Promise.all(["quiet", "kube-system"].map(visibilityOf))).toEqual(["none", undefined]);
});

test("an owner applies a visibility with no conflict, and the controller may neither change it nor anything else", async () => {
  const owners = async () => JSON.stringify((await sandbox.api.get(pathOf("later"))).metadata.managedFields ?? []);
  await waitFor("the annotation to have no manager", async () => !(await owners()).includes(KEY));
  await sandbox.api.patch(pathOf("later"), { metadata: { annotations: { [KEY]: "process" } } });

  const { api } = await sandbox.serviceAccount("kubearmor", "kubearmor-controller");
  const write = async (name: string, metadata: object) =>
    (await api.request("PATCH", `${pathOf(name)}?dryRun=All`, { metadata }, MERGE)).code;
  expect([
    await write("team", { annotations: { [KEY]: "file,auto" } }),
    await write("team", { annotations: { [KEY]: "none" } }),
    await write("later", { annotations: { [KEY]: WITH_FILES } }),
    await write("team", { annotations: { "kubearmor-file-posture": "audit" } }),
    await write("team", { labels: { "pod-security.kubernetes.io/enforce": "privileged" } }),
  ]).toEqual([200, 422, 422, 422, 422]);
});

test("the sidecar streams what the kernel audits, and its profiles audit only while somebody listens", async () => {
  await sandbox.deploy("shop", [FILE_RULE, barePod("web", { labels: { app: "web" } })]);
  const [[web], { kernel }] = [sandbox.pods("shop"), sandbox.nodes.get("node")!];
  const [forwarder, alerts] = [await new AgentFeeds(sandbox).start(), [] as Alert[]];
  const open = feedsOf(cluster, { kubeconfig: sandbox.kubeconfig });
  const feeds = await open({ onAlert: (alert) => alerts.push(alert), onMissed: () => {} });
  onTestFinished(() => (feeds.close(), forwarder.stop()));
  const audits = () => kernel.textOf(kubeArmorProfiles(web)[0]!)!.includes('audit "');
  expect(audits()).toBe(false);

  expect(await feeds.listen("node node", ["kernel"])).toBeUndefined();
  for (const read of ["/etc/hosts", "/proc/1/environ"]) expect(kernel.attempt(web, { read })).toBe(true);
  await waitFor("an alert", () => alerts.length > 0);
  expect(alerts).toMatchObject([
    { pod: "web", container: "app", policy: "own", target: "/proc/1/environ", kernel: { origin: "main" } },
  ]);
  feeds.drop("node node");
  await waitFor("the audit to end", () => !audits());
});

test("a controller that is removed takes back what it wrote, although the rules stay", async () => {
  await sandbox.api.delete(CONTROLLER);
  await Promise.all(["team", "other", "shop"].map((name) => until(name, undefined)));
  expect(await Promise.all(["quiet", "later"].map(visibilityOf))).toEqual(["none", "process"]);
});
