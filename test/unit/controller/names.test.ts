import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { LOOP_LABEL } from "../../../sdk/kubearmor/injection/comparing-operators.ts";
import { effectiveProfile } from "../../../sdk/kubearmor/injection/confinement.ts";
import { IMAGES_LABEL } from "../../../sdk/kubearmor/injection/images-label.ts";
import { aPod } from "../../support/controller.ts";
import { aLocalProfile, aProfile } from "../../support/profile-name.ts";
import { APPARMOR, NOW, type Sort, termsOf, world } from "./world.ts";

const { admit } = world(["apparmor"]);
const BARE = { ownerReferences: undefined, generateName: "task-" };
const PRIVILEGED = { privileged: true };
const SIDECAR = { name: "logs", restartPolicy: "Always" };
const JENKINS = { apiVersion: "jenkins.io/v1alpha2", kind: "Jenkins", name: "ci", controller: true };

const field = (localhostProfile: string) => ({ appArmorProfile: { type: "Localhost", localhostProfile } });
const owned = (kind: string, name: string, rest = {}) => ({
  labels: {},
  ownerReferences: [{ apiVersion: kind === "Job" ? "batch/v1" : "apps/v1", kind, name, controller: true }],
  ...rest,
});

/** What the kubelet would start each container under. */
const profilesOf = (pod: any): Record<string, string | undefined> =>
  Object.fromEntries(
    [...pod.spec.containers, ...(pod.spec.initContainers ?? [])].map((each) => [
      each.name,
      effectiveProfile(pod, each),
    ]),
  );

function nameFor(metadata: object, securityContext?: object, spec: object = {}): string {
  const { outcome, pod } = admit(aPod({ containers: [{ name: "app", securityContext }], ...spec }, metadata));
  return pod.spec.containers[0].securityContext?.appArmorProfile?.localhostProfile ?? outcome;
}

describe("the label of a pod's images", () => {
  const podOf = (image: string, metadata = {}, within = admit) =>
    within(aPod({ containers: [{ name: "app", image }] }, metadata)).pod;
  const labelOf = (pod: any) => pod.metadata.labels[IMAGES_LABEL];

  test("differs with the images, and so does the profile", () => {
    const [first, again, next] = ["web:1", "web:1", "web:2"].map((image) => podOf(image));
    expect([labelOf(again), profilesOf(again)]).toEqual([expect.stringMatching(/^i\w{15}$/), profilesOf(first)]);
    expect(labelOf(again)).toBe(labelOf(first));
    expect(labelOf(next)).not.toBe(labelOf(first));
    expect(profilesOf(next)).not.toEqual(profilesOf(first));
  });

  test("is not taken from a copy, and is on no pod that BPF-LSM would enforce", () => {
    const copied = { labels: { [IMAGES_LABEL]: labelOf(podOf("web:1")), app: "web" } };
    expect(labelOf(podOf("web:2", copied))).toBe(labelOf(podOf("web:2")));
    expect(labelOf(podOf("web:1", copied, world(["bpf"]).admit))).toBeUndefined();
  });
});

describe("a profile's name", () => {
  test.each([
    ["a Deployment", {}, "web"],
    ["a lone ReplicaSet", owned("ReplicaSet", "web-abcde"), "web-abcde"],
    ["a StatefulSet", owned("StatefulSet", "db", { name: "db-0" }), "db"],
    ["a DaemonSet", owned("DaemonSet", "logs"), "logs"],
    ["a CronJob", owned("Job", `backup-${NOW / 60_000 - 1}`), "backup"],
    ["a Job named after a date", owned("Job", "migrate-20261225"), "migrate-20261225"],
    ["an operator's pod", owned("PodSet", "kafka", { name: "kafka-0" }), "kafka-0"],
    ["a bare pod", { ...BARE, name: "debug" }, "debug"],
  ])("shows the owner of %s, and is the agent's own for a privileged container", (_, metadata, owner) => {
    expect(nameFor(metadata)).toEqual(aProfile(`shop_${owner}_app`));
    expect(nameFor(metadata, PRIVILEGED)).toBe(`kubearmor-shop-${owner}-app`);
  });

  test.each([
    ["apps.kruise.io/v1beta1", "StatefulSet"],
    ["apps.kruise.io/v1alpha1", "DaemonSet"],
    ["batch.volcano.sh/v1alpha1", "Job"],
    ["v1", "Pod"],
  ])("under %s %s is the pod's own, and not that of a built-in namesake", (apiVersion, kind) => {
    const metadata = { name: "db-0", ownerReferences: [{ apiVersion, kind, name: "db", controller: true }] };
    expect([nameFor(metadata), nameFor(metadata, PRIVILEGED)]).toEqual([aProfile("shop_db-0_app"), "unnamed"]);
  });

  test("is never guessed for a privileged container, but an added capability needs no guess", () => {
    expect(nameFor(BARE, PRIVILEGED)).toBe("unnamed");
    expect(nameFor({ ...BARE, name: "x".repeat(253) }, PRIVILEGED)).toBe("unnamed");
    expect(nameFor(BARE, { capabilities: { add: ["NET_ADMIN"] } })).toEqual(aProfile("shop_task_app"));
  });

  test("has three underscores and no dot, and leaves room in a file's name, whatever the owner is called", async () => {
    const longest = { containers: [{ name: "c".repeat(63) }] };
    const property = fc.property(fc.string({ unit: "binary", minLength: 1, maxLength: 300, size: "max" }), (owner) => {
      const name = nameFor(owned("DaemonSet", owner, { namespace: "n".repeat(63) }), undefined, longest);
      expect(name).toEqual(aProfile("n{63}_[a-z0-9-]{1,32}_c{32}"));
    });
    await fc.assert(property, { seed: 3 });
  });

  const labelled = (labels: object) => ({ labels: { "pod-template-hash": "5d9c7b6f4", ...labels } });
  const mode = (value: string) => ({ annotations: { "kubearmor-policy": value } });

  test("differs for any two containers whose rules could", () => {
    const long = "x".repeat(40);
    const names = [
      nameFor({}),
      nameFor(labelled({ track: "canary" })),
      nameFor(labelled({ track: "stable" })),
      nameFor(mode("audited")),
      nameFor(mode("disabled")),
      nameFor({}, undefined, { shareProcessNamespace: true }),
      nameFor(owned("DaemonSet", "b-c", { namespace: "a" })),
      nameFor(owned("DaemonSet", "c", { namespace: "a-b" })),
      nameFor(owned("DaemonSet", "web.1")),
      nameFor(owned("DaemonSet", "web-1")),
      nameFor({}, undefined, { containers: [{ name: `${long}1` }] }),
      nameFor({}, undefined, { containers: [{ name: `${long}2` }] }),
      admit(aPod({ shareProcessNamespace: true, containers: [{ name: "main" }], initContainers: [{ name: "app" }] }))
        .pod.spec.initContainers[0].securityContext.appArmorProfile.localhostProfile,
    ];
    expect(names).toEqual(names.map(() => aProfile(".+")));
    expect([...new Set(names)]).toEqual(names);
  });

  test("is shared by replicas and revisions with equal labels", () => {
    const revision = (hash: string, labels: object) =>
      owned("ReplicaSet", `web-${hash}`, { labels: { "pod-template-hash": hash, ...labels } });
    const names = [
      nameFor(revision("aaa", { app: "web", tier: "front" })),
      nameFor(revision("bbb", { tier: "front", app: "web" })),
      nameFor({ ...revision("bbb", { app: "web", tier: "front" }), name: "web-bbb-x1", ...mode("enabled") }),
    ];
    expect([...new Set(names)]).toEqual([aProfile("shop_web_app")]);
  });

  test("follows a label that a later webhook adds, but not the loop detector's", () => {
    const { pod } = admit(aPod({}, owned("PodSet", "kafka", { name: "kafka-0" })));
    const meshed = owned("PodSet", "kafka", { name: "kafka-0", labels: { mesh: "on" } });
    expect(admit(pod).patch).toEqual([]);
    const operated = admit(aPod({}, { name: "a", ownerReferences: [{ ...JENKINS, kind: "Cache" }] })).pod;
    expect([LOOP_LABEL in operated.metadata.labels, admit(operated).patch]).toEqual([true, []]);
    pod.metadata.labels.mesh = "on";
    expect(admit(pod).pod.spec).toEqual(admit(aPod({}, meshed)).pod.spec);
  });
});

describe("a pod that names another's profile", () => {
  const VICTIM = "kubearmor-bank-vault-app";
  const annotated = (container: string) => ({ annotations: { [APPARMOR + container]: `localhost/${VICTIM}` } });
  const naming = (name: string) => [{ name, securityContext: field(VICTIM) }];
  const WAYS: [string, any, string[]][] = [
    ["by annotation", aPod({}, annotated("app")), ["app"]],
    ["by field", aPod({ containers: naming("app") }), ["app"]],
    ["by both", aPod({ containers: naming("app") }, annotated("app")), ["app"]],
    ["for the whole pod", aPod({ securityContext: field(VICTIM), initContainers: [SIDECAR] }), ["app", "logs"]],
    ["on an init container", aPod({ initContainers: naming("init") }), ["init"]],
    ["on a native sidecar", aPod({ initContainers: [SIDECAR] }, annotated("logs")), ["logs"]],
    ["and shares its processes", aPod({ hostPID: true, initContainers: [SIDECAR] }, annotated("app")), ["app", "logs"]],
    [
      "against the pod's own opt-out",
      aPod({ containers: naming("app"), securityContext: { appArmorProfile: { type: "Unconfined" } } }),
      ["app"],
    ],
    ["and is left alone", aPod({ runtimeClassName: "kata" }, annotated("app")), ["app"]],
  ];

  describe.each<[Sort[]]>([[["apparmor"]], [["apparmor", "bpf"]], [["broken"]], [[]]])("among nodes %j", (nodes) => {
    test.each(WAYS)("%s gets its own, and keeps that when asked again", (_, given, containers) => {
      const cluster = world(nodes);
      const { pod } = cluster.admit(given);
      expect(JSON.stringify(pod)).not.toContain(VICTIM);
      for (const name of containers) expect(profilesOf(pod)[name]).toEqual(aLocalProfile(`shop_web_${name}`));
      expect(cluster.admit(pod).patch).toEqual([]);
    });
  });

  test("loses it if it is privileged and has no name of its own yet", () => {
    const given = aPod({ containers: [{ name: "app", securityContext: { ...PRIVILEGED, ...field(VICTIM) } }] }, BARE);
    const { outcome, pod } = admit(given);
    expect([outcome, profilesOf(pod)]).toEqual(["unnamed", { app: undefined }]);
  });

  test.each([
    ["a mirror pod, which only shows what runs", { "kubernetes.io/config.mirror": "a" }, {}],
    ["the pod of an operator that would recreate it for ever", {}, { ownerReferences: [JENKINS] }],
  ])("keeps it if it is %s", (_, annotations, metadata) => {
    const given = aPod({ containers: naming("app") }, { annotations, ...metadata });
    expect(admit(given).patch).toEqual([]);
  });

  describe.each([
    ["that the scheduler placed", {}],
    ["that was created on its node", { nodeName: "n0" }],
  ])("as kubectl debug's copy of a pod %s does", (_, spec) => {
    const original = admit(aPod(spec)).pod;
    const copy = { metadata: { namespace: "shop", name: "copy" }, spec: { ...original.spec, nodeName: undefined } };

    test("gets its own", () => {
      const { pod } = admit(copy);
      expect(pod.metadata.annotations).toEqual({ [`${APPARMOR}app`]: aLocalProfile("shop_copy_app") });
      expect(pod.spec.containers[0].securityContext).toEqual(field(aProfile("shop_copy_app")));
    });

    test("starts with none where no agent is up", () => {
      const { pod } = world(["broken"]).admit(copy);
      expect([profilesOf(pod), termsOf(pod)]).toEqual([{ app: undefined }, undefined]);
    });
  });
});

describe("init containers and native sidecars", () => {
  const initContainers = [{ name: "init" }, SIDECAR];

  test.each(["shareProcessNamespace", "hostPID"])(
    "get a profile in a pod with %s, and lose it with the rest",
    (key) => {
      const { pod } = admit(aPod({ [key]: true, initContainers }));
      for (const { name, securityContext } of pod.spec.initContainers) {
        expect(securityContext).toEqual(field(aProfile(`shop_web_${name}`)));
        expect(pod.metadata.annotations[APPARMOR + name]).toBe(profilesOf(pod)[name]);
      }
      expect(admit(pod).patch).toEqual([]);
      expect(JSON.stringify(world(["bpf"]).admit(pod).pod)).not.toContain("kubearmor");
    },
  );

  const own = { securityContext: { appArmorProfile: { type: "RuntimeDefault" } } };
  test.each([
    ["the pod shares no processes", { shareProcessNamespace: false, initContainers }],
    ["they name a profile of their own", { initContainers: [{ ...SIDECAR, ...own }] }],
    ["they are privileged", { initContainers: [{ ...SIDECAR, securityContext: PRIVILEGED }] }],
    ["no other container is confined", { initContainers, containers: [{ name: "app", ...own }] }],
  ])("stay as they are if %s", (_, spec) => {
    expect(admit(aPod({ shareProcessNamespace: true, ...spec })).pod.spec.initContainers).toEqual(spec.initContainers);
  });
});
