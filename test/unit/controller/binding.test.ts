import { expect, test, vi } from "vitest";
import { answer } from "../../../sdk/kubearmor/controller/review.ts";
import { aBinding, aPod, aReview } from "../../support/controller.ts";
import { aLocalProfile } from "../../support/profile-name.ts";
import { silenceLog } from "./silence.ts";
import { APPARMOR, applyPatch, world } from "./world.ts";

const cluster = world(["apparmor", "bpf", "broken"]);

async function bind(node: string, read: () => any, { binding = aBinding("web-1", node), version = "v1.37.3" } = {}) {
  const readPod = vi.fn(async () => read());
  const { outcome, body } = await answer(aReview(binding).request, {
    context: () => cluster.context,
    readPod,
    serverVersion: async () => version,
  });
  const patch = JSON.parse(Buffer.from(JSON.parse(body).response.patch ?? "", "base64").toString() || "[]");
  return { outcome, annotations: applyPatch(binding, patch).metadata.annotations, reads: readPod.mock.calls.length };
}

test("a pod that got nothing when it was created gets its profile on the way to an AppArmor node", async () => {
  const binding = { ...aBinding("web-1", "n0"), metadata: { name: "web-1", annotations: { other: "kept" } } };
  expect(await bind("n0", aPod, { binding })).toEqual({
    outcome: "injected",
    annotations: { other: "kept", [`${APPARMOR}app`]: aLocalProfile("shop_web_app") },
    reads: 1,
  });
});

test.each([
  ["n1", "no-apparmor"],
  ["n2", "agents-down"],
])("a Binding to %s is %s, and its pod is not even read", async (node, outcome) => {
  expect(await bind(node, aPod)).toEqual({ outcome, annotations: undefined, reads: 0 });
});

test("a pod that has its profile is not annotated again", async () => {
  const { pod } = world(["apparmor"]).admit(aPod());
  expect(await bind("n0", () => pod)).toMatchObject({ outcome: "own-profile", annotations: undefined });
});

test("a Binding gives the names that the pod's creation would have, to a sidecar that shares processes too", async () => {
  const given = aPod({ shareProcessNamespace: true, initContainers: [{ name: "logs", restartPolicy: "Always" }] });
  const { annotations } = await bind("n0", () => ({ ...given, metadata: { ...given.metadata, name: "web-1" } }));
  expect(annotations).toEqual(world(["apparmor"]).admit(given).pod.metadata.annotations);
  expect(Object.keys(annotations)).toEqual([`${APPARMOR}app`, `${APPARMOR}logs`]);
});

test("once the server has refused a pod's Binding, the scheduler's next try goes through bare", async () => {
  const message = 'running Bind plugin "DefaultBinder": Binding "web-1" is invalid: may not add AppArmor annotations';
  const refused = { ...aPod(), status: { conditions: [{ type: "PodScheduled", status: "False", message }] } };
  expect(await bind("n0", () => refused)).toMatchObject({ outcome: "binding-refused", annotations: undefined });
});

test("a pod of another scheduler, which may never try again, is annotated only where the server's version takes it", async () => {
  const pod = () => aPod({ schedulerName: "volcano" });
  expect(await bind("n0", pod)).toMatchObject({ outcome: "binding-refused", annotations: undefined });
  expect(await bind("n0", pod, { version: "v1.34.3" })).toMatchObject({ outcome: "injected" });
});

test("a pod that is gone, or cannot be read, is bound as it is", async () => {
  silenceLog();
  expect(await bind("n0", () => undefined)).toMatchObject({ outcome: "left-alone", annotations: undefined });
  expect(await bind("n0", () => Promise.reject(new Error("no")))).toMatchObject({
    outcome: "error",
    annotations: undefined,
  });
});

test("an update is never changed, since Kubernetes would refuse it for the annotation", async () => {
  const request = { ...aReview(aPod({ nodeName: "n0" })).request, operation: "UPDATE" };
  const { outcome, body } = await answer(request, { context: () => cluster.context, readPod: aPod });
  expect([outcome, JSON.parse(body).response]).toEqual(["ignored", { uid: "the-uid", allowed: true }]);
});
