import { expect, onTestFinished, test, vi } from "vitest";
import { RECORD_LABEL } from "../../../sdk/model/names.ts";
import { ApiError } from "../../../sdk/model/errors.ts";
import { Monitor } from "../../../sdk/monitor/monitor.ts";
import { aNode, anAgent } from "../../support/controller.ts";

const READY = { status: { conditions: [{ type: "Ready", status: "True" }] } };

/** A cluster that has only what is listed. An Error in place of a list is thrown. */
function monitorOf(lists: Record<string, any>) {
  const spy = vi.spyOn(console, "log").mockImplementation(() => {});
  onTestFinished(() => spy.mockRestore());
  const list = async ({ kind }: any, { labelSelector }: any = {}) => {
    const found = lists[kind === "ConfigMap" ? labelSelector : kind] ?? [];
    if (found instanceof Error) throw found;
    return found;
  };
  return new Monitor({ list, serverTime: async () => Date.now() } as any);
}

const samples = async (monitor: Monitor) => (await monitor.render()).split("\n").filter((line) => /^\w/.test(line));
const counted = async (monitor: Monitor) => (await monitor.count(), samples(monitor));

const pod = (name: string, creationTimestamp: string) => ({
  metadata: { namespace: "shop", name, uid: name, creationTimestamp },
  spec: { nodeName: "aa", containers: [{ name: "app" }] },
  status: { phase: "Running" },
});

function shop(pods: object[], matchConditions: object[] = []): Record<string, any> {
  const controller = { ...anAgent("aa"), metadata: { uid: "controller", namespace: "kubearmor", name: "controller" } };
  controller.metadata.labels = { "kubearmor-app": "kubearmor-controller" };
  const clientConfig = { service: { namespace: "kubearmor" } };
  const webhooks = [{ name: "annotation.kubearmor.com", clientConfig, matchConditions }];
  return {
    Namespace: [{ metadata: { name: "shop", uid: "shop" } }],
    Node: [aNode("aa", "apparmor", READY)],
    Pod: [anAgent("aa"), controller, ...pods],
    MutatingWebhookConfiguration: [{ metadata: { creationTimestamp: "2026-02-01T00:00:00Z" }, webhooks }],
  };
}

test("before its first reading it says only that nothing is known", async () => {
  expect(await samples(monitorOf({}))).toEqual(
    ["coverage", "suspensions", "changes"].map((source) => `kubearmor_monitor_up{source="${source}"} 0`),
  );
});

test("only pods newer than the webhook started unconfined, and more pods add no series", async () => {
  const pods = (count: number) => [
    pod("old", "2026-01-01T00:00:00Z"),
    ...Array.from({ length: count }, (_, index) => pod(`new-${index}`, "2026-03-01T00:00:00Z")),
  ];
  const [few, many] = [await counted(monitorOf(shop(pods(1)))), await counted(monitorOf(shop(pods(500))))];
  expect(many).toContain('kubearmor_pods_started_unconfined{namespace="shop"} 500');
  expect(many).toContain('kubearmor_unprotected_pods{namespace="shop",reason="no-profile"} 501');
  expect(many).toHaveLength(few.length);
});

test.each([
  ["a working install", shop([]), 0],
  ["no webhook", { ...shop([]), MutatingWebhookConfiguration: [] }, 1],
  ["a webhook that an update switched off", shop([], [{ name: "pulumi-kubearmor/switched-off" }]), 1],
  ["injection.enabled: false", shop([], [{ name: "enabled", expression: "false" }]), 1],
  ["no controller", { ...shop([]), Pod: [anAgent("aa")] }, 1],
  ["no controller, on BPF-LSM", { ...shop([]), Pod: [anAgent("aa")], Node: [aNode("aa", "bpf", READY)] }, 0],
])("whether injection is off, with %s", async (_, lists, value) => {
  expect(await counted(monitorOf(lists))).toContain(`kubearmor_injection_off ${value}`);
});

test.each([
  ["Pod", 0],
  ["MutatingWebhookConfiguration", 403],
  ["KubeArmorPolicy", 403],
  ["kubearmor-app=kubearmor-configmap", 403],
])("while the list of %s fails with %d, coverage has no series, and afterwards it has again", async (kind, code) => {
  const lists = shop([pod("old", "")]);
  const monitor = monitorOf(lists);
  const [before, kept] = [await counted(monitor), lists[kind]];
  lists[kind] = new ApiError(code, "refused");
  expect(await counted(monitor)).toEqual([
    'kubearmor_monitor_up{source="coverage"} 0',
    'kubearmor_monitor_up{source="suspensions"} 1',
    'kubearmor_monitor_up{source="changes"} 1',
  ]);
  lists[kind] = kept;
  expect((await counted(monitor)).sort()).toEqual(before.sort());
});

test("a corrupt record counts as unreadable, and its name stays one label", async () => {
  const record = { metadata: { name: "x" }, data: { record: JSON.stringify({ name: 'a"} 1\nforged' }) } };
  expect(await counted(monitorOf({ [RECORD_LABEL]: [record] }))).toContain(
    String.raw`kubearmor_change_state{change="a\"} 1\nforged",kind="restart",state="unreadable"} 1`,
  );
});
