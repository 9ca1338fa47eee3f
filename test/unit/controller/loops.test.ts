/** Operators that recreate their pods, against two replicas of the controller that take turns. */
import { randomUUID } from "node:crypto";
import { describe, expect, test } from "vitest";
import { LoopDetector } from "../../../sdk/kubearmor/controller/loops.ts";
import { mutatePod } from "../../../sdk/kubearmor/controller/mutation.ts";
import { answer } from "../../../sdk/kubearmor/controller/review.ts";
import { LOOP_LABEL } from "../../../sdk/kubearmor/injection/comparing-operators.ts";
import { MINUTE, SECOND } from "../../../sdk/model/duration.ts";
import { aBinding, aPod, aReview } from "../../support/controller.ts";
import { applyPatch, type Sort, world } from "./world.ts";

const OWNER = { apiVersion: "db.example/v1", kind: "Database", name: "db", uid: "db", controller: true };

const asked = ({ name = "db-0", image = "db:1", owner = OWNER as object } = {}) =>
  aPod(
    {
      containers: [{ name: "app", image, env: [{ name: "POD", value: name }] }],
      volumes: [{ name: `kube-api-access-${randomUUID().slice(0, 5)}` }],
    },
    { name, labels: { app: "db" }, ownerReferences: [owner] },
  );

const hasProfile = (pod: any): boolean => pod.spec.containers[0].securityContext?.appArmorProfile !== undefined;

function cluster(sort: Sort = "apparmor") {
  const { time, context } = world([sort]);
  const clock = { now: () => time.now, after: () => () => {} };
  const replicas = [new LoopDetector(clock), new LoopDetector(clock)];
  const live = new Set<any>();
  let turn = 0;
  const show = (pod: any) => {
    if (pod.metadata.labels[LOOP_LABEL]) for (const replica of replicas) replica.set(pod);
  };
  function wait(milliseconds: number) {
    time.now += milliseconds;
    for (const replica of replicas) replica.tick();
  }
  const admit = (pod: any) =>
    applyPatch(pod, mutatePod(pod, { ...context, loops: replicas[turn++ % replicas.length] }).patch);
  function create(given: any) {
    // The second call is the API server's, after a later webhook.
    const pod = admit(admit(given));
    Object.assign(pod.metadata, { uid: randomUUID(), creationTimestamp: new Date(time.now).toISOString() });
    live.add(pod);
    show(pod);
    return pod;
  }
  function remove(pod: any, status?: object) {
    show({ ...pod, status });
    show({ ...pod, status, metadata: { ...pod.metadata, deletionTimestamp: "now" } });
    wait(5 * SECOND);
    // A container that is told to stop often exits with an error.
    const containerStatuses = [{ restartCount: 0, state: { terminated: { exitCode: 143 } } }];
    show({ ...pod, status: { containerStatuses }, metadata: { ...pod.metadata, deletionTimestamp: "now" } });
    live.delete(pod);
    for (const replica of replicas) replica.delete(pod.metadata.uid);
  }
  function restart() {
    replicas.splice(0, 2, new LoopDetector(clock), new LoopDetector(clock));
    live.forEach(show);
  }
  /** The pods that it takes until the operator is content. */
  function reconcile(next: (round: number) => any, differs = hasProfile, life = SECOND): any[] {
    const pods = [create(next(0))];
    while (differs(pods.at(-1)) && pods.length < 20) {
      wait(life);
      remove(pods.at(-1));
      pods.push(create(next(pods.length)));
    }
    return pods;
  }
  return { context, replicas, wait, admit, create, remove, restart, reconcile };
}

test.each([
  ["jenkins.io/v1alpha2", "Jenkins", false],
  ["streaming.nats.io/v1alpha1", "NatsStreamingCluster", false],
  ["postgresql.cnpg.io/v1", "Cluster", true],
  ["other.example/v1", "Jenkins", true],
])("a pod of %s %s is changed: %s", (apiVersion, kind, changed) => {
  const { patch } = world(["apparmor"]).admit(asked({ owner: { ...OWNER, apiVersion, kind } }));
  expect(patch.length > 0).toBe(changed);
});

describe("an unknown operator's loop", () => {
  test.each([
    ["under one name", () => asked(), SECOND],
    ["under a new name each time", (round: number) => asked({ name: `db-x${round}` }), SECOND],
    ["once each pod has had minutes to turn Ready", () => asked(), 5 * MINUTE],
    ["by an owner that is not marked as controller", () => asked({ owner: { ...OWNER, controller: false } }), SECOND],
  ])("%s ends with the fourth pod, which says why", (_, next, life) => {
    const pods = cluster().reconcile(next, hasProfile, life);
    expect(pods.map(hasProfile)).toEqual([true, true, true, false]);
    expect(pods[3].metadata.labels).toEqual({ app: "db", [LOOP_LABEL]: "left-alone" });
    expect([pods[3].metadata.annotations, pods[3].spec.affinity]).toEqual([undefined, undefined]);
  });

  test("ends with the sixth if it compares labels too, and its owner is tried again later", () => {
    const { reconcile, wait, create } = cluster();
    const differs = ({ metadata }: any) => LOOP_LABEL in metadata.labels;
    expect(reconcile(() => asked(), differs)).toHaveLength(6);
    wait(2 * MINUTE);
    expect(hasProfile(create(asked({ name: "db-1" })))).toBe(true);
  });

  test("stays ended for its siblings and successors, across new replicas, and for no other owner", () => {
    const { reconcile, restart, wait, remove, create, admit } = cluster();
    const last = reconcile(() => asked()).at(-1);
    wait(60 * MINUTE);
    restart();
    expect(hasProfile(admit(asked({ name: "db-1" })))).toBe(false);
    remove(last);
    expect(create(asked({ image: "db:2" })).metadata.labels[LOOP_LABEL]).toBe("left-alone");
    expect(hasProfile(create(asked({ owner: { ...OWNER, uid: "another" } })))).toBe(true);
  });

  test("is forgotten once the label has been taken off its pods", () => {
    const { reconcile, replicas, wait, create } = cluster();
    const last = reconcile(() => asked()).at(-1);
    wait(10 * MINUTE);
    for (const replica of replicas) replica.delete(last.metadata.uid);
    expect(hasProfile(create(asked()))).toBe(true);
  });

  test("is ended on BPF-LSM too, where the sidecar annotates each pod that is not labelled as left alone", () => {
    const isAnnotated = ({ metadata }: any) => metadata.labels[LOOP_LABEL] !== "left-alone";
    expect(cluster("bpf").reconcile(() => asked(), isAnnotated)).toHaveLength(4);
  });

  test("is not begun again by the pod's Binding", async () => {
    const { reconcile, context } = cluster();
    const last = reconcile(() => asked()).at(-1);
    const reviewer = { context: () => context, readPod: async () => last, serverVersion: async () => "" };
    expect((await answer(aReview(aBinding("db-0", "n0")).request, reviewer)).outcome).toBe("operator-recreates");
  });
});

describe("the label of an ended loop", () => {
  const labels = { [LOOP_LABEL]: "left-alone" };

  test.each([
    ["a Deployment's pod", {}],
    ["a bare pod", { name: "debug", ownerReferences: undefined }],
  ])("does not spare %s", (_, metadata) => {
    expect(world(["apparmor"]).admit(aPod({}, { ...metadata, labels })).outcome).toBe("injected");
  });

  test("spares no pod of another namespace that names the same owner", () => {
    const { create } = cluster();
    const { metadata, spec } = asked();
    create({ metadata: { ...metadata, namespace: "other", labels }, spec });
    expect(hasProfile(create(asked()))).toBe(true);
  });
});

describe("no loop is seen", () => {
  const container = (status: object) => ({ containerStatuses: [{ restartCount: 0, ...status }] });
  const replicaSet = { ...OWNER, apiVersion: "apps/v1", kind: "ReplicaSet" };

  test.each<[string, { next?: (round: number) => any; status?: object; life?: number; pause?: number }]>([
    ["in pods that fail", { status: { phase: "Failed" } }],
    ["in pods that crash", { status: container({ restartCount: 1 }) }],
    ["in pods that have no image", { status: container({ state: { waiting: { reason: "ImagePullBackOff" } } }) }],
    ["in pods that finish", { status: { phase: "Succeeded" } }],
    ["in pods that are evicted", { status: { conditions: [{ type: "DisruptionTarget", status: "True" }] } }],
    ["in rollouts", { next: (round) => asked({ image: `db:${round}` }) }],
    ["in rollouts that go back and forth", { next: (round) => asked({ image: `db:${round % 2}` }) }],
    ["in restarts that are a quarter of an hour apart", { life: 15 * MINUTE }],
    ["in workers that live for minutes", { next: (round) => asked({ name: `db-x${round}` }), life: 3 * MINUTE }],
    ["in scaling to zero and back", { pause: 2 * MINUTE }],
    ["in a ReplicaSet's pods", { next: () => asked({ owner: replicaSet }) }],
  ])("%s", (_, { next = () => asked(), status, life = SECOND, pause = 0 }) => {
    const { create, remove, wait } = cluster();
    for (let round = 0; round < 10; round++) {
      const pod = create(next(round));
      expect(hasProfile(pod)).toBe(true);
      wait(life);
      remove(pod, status);
      wait(pause);
    }
  });

  test("in a scale-up, in dry runs, or in one restart of every pod", () => {
    const { create, remove, admit } = cluster();
    const make = (prefix: string) => Array.from({ length: 20 }, (_, index) => asked({ name: `${prefix}-${index}` }));
    const pods = make("db").map(create);
    const successors = pods.map((pod) => (remove(pod), create(asked({ name: pod.metadata.name }))));
    expect([...pods, ...successors, ...make("dry").map(admit)].every(hasProfile)).toBe(true);
  });

  test("in a gang that is restarted whenever one of it fails", () => {
    const { create, remove } = cluster();
    for (let round = 0; round < 10; round++) {
      const [failed, well] = ["db-0", "db-1"].map((name) => create(asked({ name })));
      expect(hasProfile(well)).toBe(true);
      remove(failed, { phase: "Failed" });
      remove(well);
    }
  });
});
