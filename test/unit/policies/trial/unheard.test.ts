import { expect, test } from "vitest";
import { MINUTE } from "../../../../sdk/model/duration.ts";
import { ApiError } from "../../../../sdk/model/errors.ts";
import { isAccepted } from "../../../../sdk/policies/trial/findings.ts";
import { policyObject } from "../../../simulation/index.ts";
import { allowing, APT, NO_APT, POSTURE_BLOCK, scene, WEB } from "./scene.ts";

const NIGHTLY = "apps/CronJob/nightly";
const template = { metadata: { labels: { app: "nightly" } }, spec: { containers: [{ name: "app", image: "job" }] } };

function withCronJob(...settings: Parameters<typeof scene>) {
  const world = scene(...settings);
  const { simulation } = world;
  const batch = (kind: string, name: string, spec: object, ownerReferences?: object[]) =>
    simulation.addObject({
      apiVersion: "batch/v1",
      kind,
      metadata: { name, namespace: "apps", ownerReferences },
      spec,
    });
  const { uid } = batch("CronJob", "nightly", { jobTemplate: { spec: { template } } }).metadata;
  const owner = { apiVersion: "batch/v1", kind: "CronJob", name: "nightly", uid, controller: true };
  /** One run, of five seconds. */
  const run = (name: string, program = "/main") => {
    const job = batch("Job", name, { template }, [owner]);
    simulation.clock.after(3000, () => simulation.agents.attempt(world.pod("apps/nightly"), program));
    simulation.clock.after(5000, () => simulation.store.delete(job));
  };
  return { ...world, run };
}

test("a CronJob between its runs, and workloads at zero, are listed, and the trial is not called clean", async () => {
  const { up, at, simulation } = withCronJob([{ name: "web" }, { name: "parked", replicas: 0 }, { name: "burst" }]);
  at(2, () => simulation.edit("Deployment", "apps/burst", { spec: { replicas: 0 } }));
  const { outcome, said, minutes } = await up();
  expect([outcome, minutes]).toEqual(["through", 10]);
  expect(said).toContain(`apps/Deployment/parked and ${NIGHTLY}: It had no pod while the trial listened.`);
  expect(said).toContain("apps/Deployment/burst: It had no pod for part of the trial.");
  expect(said).not.toMatch(/clean|Deployment\/web.*no pod/);
});

test("a Block rule names the workloads whose start it did not hear", async () => {
  const { up, at, restart } = scene([{ name: "web" }, { name: "api" }]);
  at(0.5, () => restart("apps/api"));
  const { said } = await up(NO_APT, { trial: "2m" });
  expect(said).toContain(`\n${WEB}: No start was heard`);
});

test("a namespace that is deleted meanwhile does not fail the trial", async () => {
  const { up, at, simulation } = scene([{ name: "web" }, { name: "web", namespace: "preview" }]);
  const { store } = simulation;
  at(0.5, () => {
    simulation.intercept = ({ verb, ref }) => {
      if (verb !== "delete" && ref?.namespace === "preview")
        throw new ApiError(403, "ending", ["NamespaceTerminating"]);
    };
    for (const kind of ["Deployment", "KubeArmorPolicy"]) {
      for (const each of store.all(kind)) if (each.metadata.namespace === "preview") store.delete(each);
    }
  });
  const policies = [policyObject([APT], { namespace: "apps" }), policyObject(["/bin/nc"], { namespace: "preview" })];
  expect((await up(policies, { trial: "2m" })).outcome).toBe("through");
});

test("a trial does not end early because its only workload has no pod for a while", async () => {
  const { up, at, simulation, feeds, pod } = scene();
  const scale = (replicas: number) => simulation.edit("Deployment", "apps/web", { spec: { replicas } });
  at(2, () => scale(0));
  await up(NO_APT, { maxDuration: "3m" });
  at(2, () => scale(1));
  at(4, () => feeds.report(pod(), { run: APT }));
  expect((await up()).outcome).toBe("failed");
});

test("a workload that comes late holds nothing up, and is listed", async () => {
  const { up, at, simulation } = scene();
  at(8, () => simulation.add({ name: "late" }));
  const { minutes, said } = await up();
  expect([minutes, said]).toEqual([10, expect.stringContaining("apps/Deployment/late: It had no pod for part")]);
});

test.each(["nightly-29671920", "by-hand"])(
  "the hit of the Job %s is its CronJob's, and stands between runs",
  async (job) => {
    const { up, at, run } = withCronJob();
    at(1, () => run(job, APT));
    expect((await up()).detail).toContain(`{ workload: "${NIGHTLY}"`);
    expect((await up()).outcome).toBe("failed");
    expect((await up(NO_APT, { accept: [{ workload: NIGHTLY, resource: APT }] })).outcome).toBe("through");
  },
);

test("an entry that names a CronJob covers its Jobs in the stages too", () => {
  const covers = (workload: string) => isAccepted([NIGHTLY], { workload });
  expect(["apps/Job/nightly-29671920", "apps/Job/nightly-2", "apps/Job/other-29671920"].map(covers)).toEqual([
    true,
    false,
    false,
  ]);
});

test.each([false, true])(
  "an Allow list waits for a heard start of each workload (kernel's feed: %s)",
  async (kernel) => {
    const { up, at, run, restart, simulation } = withCronJob(undefined, { kernel });
    simulation.namespace("apps", POSTURE_BLOCK);
    const list = allowing("/main");
    const first = await up(list);
    expect([first.outcome, first.minutes]).toEqual(["unheard", 10]);
    expect(first.said).toContain(`waits for a heard start of ${WEB} and ${NIGHTLY}`);
    expect(first.detail).toContain(`{ workload: "${NIGHTLY}", resource: "start" }`);

    // Nobody hears a start between two updates.
    restart();
    simulation.clock.advance(5 * MINUTE);
    at(1, () => run("nightly-29671920"));
    const second = await up(list);
    expect([second.outcome, second.detail.match(/\{.*\}/g)]).toEqual([
      "unheard",
      [`{ workload: "${WEB}", resource: "start" }`],
    ]);

    at(1, restart);
    expect(await up(list)).toMatchObject({ outcome: "through", minutes: 2 });
  },
);

test("a program that runs only at start-up is a hit of an Allow list that lacks it", async () => {
  const { up, at, restart, simulation } = scene([{ name: "web", tries: { program: "/usr/bin/sort" } }], {
    kernel: true,
  });
  simulation.namespace("apps", POSTURE_BLOCK);
  at(1, restart);
  expect((await up(allowing("/main"))).detail).toMatch(/\/usr\/bin\/sort.*add an Allow rule/s);
});

test("a start is not heard if its node was lost meanwhile, and may be accepted without accepting hits", async () => {
  const { up, at, restart, simulation, feeds, pod } = scene();
  simulation.namespace("apps", POSTURE_BLOCK);
  at(1, restart);
  for (const node of ["node-1", "node-2", "node-3"]) at(1.2, () => at(0.01, feeds.cut(node)));
  expect((await up(allowing("/main"))).outcome).toBe("unheard");
  const accept = [{ workload: WEB, resource: "start" }];
  expect((await up(allowing("/main"), { accept })).outcome).toBe("through");
  at(1, () => feeds.report(pod(), { run: APT }));
  expect((await up(allowing("/main", "/bin/other"), { accept })).outcome).toBe("failed");
});

test("an Allow list of files that lacks /proc waits where only the agent is heard, and is a hit where the kernel is", async () => {
  const list = {
    ...allowing(),
    spec: { action: "Allow", file: { matchDirectories: [{ dir: "/app/" }, { dir: "/sys/", recursive: true }] } },
  };
  const ends = [];
  for (const kernel of [false, true]) {
    const { up, at, simulation, feeds, pod } = scene(undefined, { kernel });
    simulation.namespace("apps", POSTURE_BLOCK);
    at(0.5, () => feeds.report(pod(), { open: "/proc/self/maps" }));
    const { outcome, detail } = await up(list, { trial: "1m", accept: [{ workload: WEB, resource: "start" }] });
    ends.push([outcome, detail.match(/resource: .*"/g)]);
  }
  expect(ends).toEqual([
    ["unheard", ['resource: "/proc/"']],
    ["failed", ['resource: "/proc/self/maps"']],
  ]);
});

test("a Block rule that no feed tells of is listed, and holds nothing up", async () => {
  const policy = {
    ...NO_APT,
    spec: { ...NO_APT.spec, capabilities: { matchCapabilities: [{ capability: "chown" }] } },
  };
  const { outcome, said } = await scene().up(policy);
  expect([outcome, said]).toEqual([
    "through",
    expect.stringContaining(`${WEB}: No feed tells of capabilities.matchCapabilities[0] of guard.`),
  ]);
  expect(said).not.toContain("clean");
  expect((await scene(undefined, { kernel: true }).up(policy)).said).toContain("The trial is clean.");
});

test("a pod that stays unprotected is named, and neither its agent nor what it does holds anything up", async () => {
  const own = {
    podSpec: {
      containers: [{ name: "app", image: "x", securityContext: { appArmorProfile: { type: "RuntimeDefault" } } }],
    },
  };
  const { up, at, simulation, feeds, pod } = scene([
    { name: "web", replicas: 1 },
    { name: "own", replicas: 1, ...own },
  ]);
  at(1, () => feeds.report(pod("apps/own"), { run: APT }));
  at(2, () => simulation.silenceAgents(pod("apps/own").spec.nodeName));
  const { outcome, minutes, said } = await up();
  expect([outcome, minutes, said]).toEqual([
    "through",
    10,
    expect.stringContaining("apps/Deployment/own: It is not protected (opted-out)."),
  ]);
});

test("pods that lack their profile cost no time, unless they are about to be confined", async () => {
  const bare = () =>
    scene([{ name: "web", runs: { program: APT, everyMs: MINUTE } }], {
      confined: false,
      receipts: true,
      kernel: true,
    });
  const { outcome, minutes, said } = await bare().up();
  expect([outcome, minutes, said]).toEqual(["complete", 0, expect.stringContaining(WEB)]);
  expect((await bare().up(NO_APT, {}, { soonConfined: true })).outcome).toBe("failed");
});

const probesOf = ({ simulation }: ReturnType<typeof scene>) => {
  const made: string[] = [];
  simulation.store.listen(
    "Pod",
    (pod, before) => !before && /^kubearmor-probe/.test(pod.metadata.name) && made.push(pod.metadata.namespace),
  );
  return made;
};

test("a probe goes to another namespace where one refuses it, cannot pull it, or is near its quota", async () => {
  const world = scene(["refusing", "mirrored", "full", "open"].map((namespace) => ({ name: "web", namespace })));
  const { simulation } = world;
  const quota = (namespace: string, used: string) =>
    simulation.addObject({
      apiVersion: "v1",
      kind: "ResourceQuota",
      metadata: { name: "q", namespace },
      status: { hard: { pods: "10" }, used: { pods: used } },
    });
  quota("full", "9");
  quota("open", "2");
  simulation.install();
  simulation.webhook.refuse = ({ metadata }) => metadata.namespace === "refusing" && "no such pod here";
  simulation.behave = ({ metadata }) => metadata.namespace === "mirrored" && { error: "ImagePullBackOff" };
  const made = probesOf(world);
  expect((await world.up()).said).toContain("The trial is clean.");
  expect([new Set(made), world.leftovers()]).toEqual([new Set(["mirrored", "open"]), []]);
});

test("where no probe can run, the trial still listens, and says that nothing proves it", async () => {
  const refusing = () => {
    const world = scene();
    world.simulation.install().webhook.refuse = () => "no such pod here";
    return world;
  };
  const { outcome, minutes, said } = await refusing().up();
  expect([outcome, minutes, said]).toEqual([
    "through",
    10,
    expect.stringContaining(`${WEB}: No probe could run (in apps: no such pod here)`),
  ]);
  expect(said).not.toContain("clean");
  const { up, at, feeds, pod } = refusing();
  at(1, () => feeds.report(pod(), { run: APT }));
  expect((await up()).outcome).toBe("failed");
});

test("500 policies take one trial's time, ten Audit copies, and a probe for each node, or none with the kernel's feed", async () => {
  const namespaces = Array.from({ length: 50 }, (_, index) => `team-${index}`);
  const policies = namespaces.flatMap((namespace) =>
    Array.from({ length: 10 }, (_, index) => ({
      ...policyObject([`/bin/tool-${index}`], { namespace, selector: { matchLabels: { app: `app-${index}` } } }),
      metadata: { name: `guard-${index}`, namespace },
    })),
  );
  for (const kernel of [false, true]) {
    const world = scene(
      namespaces.map((namespace, index) => ({ name: `app-${index % 10}`, namespace, replicas: 1 })),
      { kernel },
    );
    const made = probesOf(world);
    const client = world.simulation.connect();
    world.at(1, () => world.feeds.report(world.pod("team-37/app-7"), { run: "/bin/tool-7" }));
    world.at(1, () => world.feeds.report(world.pod("team-38/app-8"), { run: "/bin/tool-7" }));
    const { detail, minutes } = await world.up(policies, { trial: "2m" }, { client });
    expect([detail.match(/workload: "[^"]*"/g), minutes]).toEqual([['workload: "team-37/Deployment/app-7"'], 2]);
    expect(made).toHaveLength(kernel ? 0 : 3);
    expect(client.writes).toBeLessThan(45);
  }
});
