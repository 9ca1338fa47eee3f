// The output `wave` and the argument `after`, as programs see them. test/unit/restart/waves.test.ts has what a run makes of them.
import { readFileSync } from "node:fs";
import * as pulumi from "@pulumi/pulumi";
import { describe, expect, test } from "vitest";
import { Agent, HardeningBaseline, KubeArmor, SecurityPolicy, StagedRestart } from "../../../components/index.ts";
import { awaitedWave } from "../../../sdk/engine/waves.ts";
import { restartPolicy } from "../../../sdk/model/policy.ts";
import { restartId } from "../../../sdk/restart/change-id.ts";
import { revealed, underMocks, UNKNOWN, unknownOutput } from "./mocked.ts";

const RESTART = "pulumi-nodejs:dynamic/kubearmor:Restart";
const ROLLOUT = "pulumi-nodejs:dynamic/kubearmor:Rollout";

const UPGRADE = "pulumi-nodejs:dynamic/kubearmor:AgentUpgrade";

const valueOf = (output: pulumi.Output<any>) => new Promise<any>((resolve) => output.apply(resolve));

/** Runs a program in which every change completes. `stored` stands for the state of a resource that the update skips. */
async function update(stack: string, program: () => { wave: pulumi.Output<any>; report?: any }, stored = {}) {
  const inputsOf = new Map<string, any>();
  const ended = {
    report: { state: "complete", workloads: [] },
    passedAt: "noon",
    standing: { state: "complete" },
    ...stored,
  };
  const newResource = ({ type, name, inputs }) => {
    inputsOf.set(`${type} ${name}`, revealed(inputs));
    return { id: name, state: { ...inputs, ...([RESTART, ROLLOUT, UPGRADE].includes(type) && ended) } };
  };
  await pulumi.runtime.setMocks({ newResource, call: () => ({}) }, "platform", stack, false);
  const { wave, report = pulumi.output({}) } = program();
  const result = {
    wave: await valueOf(wave),
    report: await valueOf(report),
    secret: { wave: await pulumi.isSecret(wave), report: await pulumi.isSecret(report) },
    inputsOf,
  };
  await pulumi.runtime.disconnect();
  return result;
}

const spec = (more = {}) => ({
  selector: { matchLabels: { app: "web" } },
  process: { matchPaths: [{ path: "/bin/sh" }] },
  action: "Block" as const,
  ...more,
});
const policy = (more = {}) => ({
  metadata: { name: "no-shell", namespace: "shop" },
  spec: spec(),
  rollout: {},
  ...more,
});
const gates = () => [{ http: { url: pulumi.secret("https://gate.invalid/token") } }];

const restart = (more = {}) => new StagedRestart("it", { triggers: ["2027-01"], ...more });
const armor = (more = {}) => new KubeArmor("it", { restart: {}, ...more });
const guard = (more = {}) => new SecurityPolicy("it", policy(more));
const baseline = (more = {}) => new HardeningBaseline("it", { rollout: {}, ...more });

describe.each([
  {
    kind: "restart",
    make: restart,
    same: () => ({ namespaces: ["shop"], soak: "1m", through: "canary", gates: gates(), context: "production" }),
    others: [{ triggers: ["2027-02"] }, { until: { container: "proxy" } }],
  },
  {
    kind: "confinement",
    make: armor,
    same: () => ({ excludeNamespaces: ["lab"], restart: { soak: "1m", gates: gates() } }),
    others: [{ restart: { triggers: [2] } }, { injection: { enabled: false } }],
  },
  {
    kind: "upgrade",
    make: (more = {}) => new Agent("it", more),
    same: () => ({
      registry: "mirror.example/kubearmor",
      resources: { requests: { cpu: "1" } },
      nodePools: [{ name: "gpu", nodeSelector: { pool: "gpu" } }],
      rollout: { bake: "1h", gates: gates() },
    }),
    others: [{ version: "v1.7.3" }, { images: { agent: "mirror.example/agent:patched" } }, { extraArgs: ["-debug"] }],
  },
  {
    kind: "policy",
    make: guard,
    same: () => ({
      metadata: { name: "shell", namespace: "live" },
      spec: spec({ selector: { matchLabels: { app: "live-web" } } }),
      rollout: { bake: "1h", gates: gates() },
    }),
    others: [{ spec: spec({ action: "Audit" }) }],
  },
  {
    kind: "baseline",
    make: baseline,
    same: () => ({ prefix: "live", namespaces: ["shop"], rollout: { trial: "1h", gates: gates() } }),
    others: [{ action: "Block" }],
  },
])("the wave of a $kind", ({ kind, make, same, others }) => {
  test("has the same digest in another stack, at another pace and scope, and a gate's secret does not hide it", async () => {
    const { wave } = await update("staging", () => make());
    const changes = { [kind]: expect.any(String), ...(make === armor && { upgrade: expect.any(String) }) };
    expect(wave).toEqual({ state: "complete", changes, stack: "platform/staging" });
    const production = await update("production", () => make(same()));
    expect([production.wave.changes, production.secret.wave]).toEqual([wave.changes, false]);
  });

  test.each<object>(others)("has another digest with %j", async (other) => {
    const { wave } = await update("staging", () => make());
    expect((await update("staging", () => make(other))).wave.changes).not.toEqual(wave.changes);
  });
});

test("a restart's wave has the digest that its run compares", async () => {
  const { wave } = await update("staging", () => restart());
  expect(wave.changes.restart).toBe(restartId(restartPolicy.parse({ triggers: ["2027-01"] })).digest);
});

test("an update that skips the restart does not call the program's new change complete", async () => {
  const { wave } = await update("staging", () => restart());
  const skipped = await update("staging", () => restart({ triggers: ["2027-02"] }), {
    policy: { triggers: ["2027-01"] },
  });
  expect(skipped.wave).toEqual(wave);
});

test.each(["0.1.0", "0.2.0"])("the state of release %s gives a wave as it stands, with no update", async (release) => {
  const file = new URL(`../../fixtures/releases/${release}/state.json`, import.meta.url);
  const { resources } = JSON.parse(readFileSync(file, "utf8")).deployment;
  const { report, policy } = resources.find(({ urn }) => urn.endsWith(":Restart::armor")).outputs;
  const { changes } = (await update("staging", () => armor())).wave;
  const { wave } = await update("staging", () => armor(), { report, policy });
  expect(wave).toMatchObject({ state: "halted", reason: "workload-failed", changes });
});

test("a digest of a secret is secret, and stays out of the report", async () => {
  const { secret, report } = await update("staging", () => restart({ triggers: [pulumi.secret("1234")] }));
  expect([secret, report.wave]).toEqual([{ wave: true, report: false }, undefined]);
  expect((await update("staging", () => guard({ spec: pulumi.secret(spec()) }))).secret.wave).toBe(true);
});

test.each([
  ["SecurityPolicy", () => guard({ rollout: false })],
  ["HardeningBaseline", () => baseline({ rollout: false })],
])("a %s that stages nothing is never complete", async (_, make) => {
  expect((await update("staging", make)).wave.state).toBe("planned");
});

test("KubeArmor's wave stands as the less finished of its upgrade and its restart", async () => {
  const standing = { state: "paused", reason: "through" };
  expect((await update("staging", () => armor(), { standing })).wave).toMatchObject(standing);
  const idle = await update("staging", () => armor({ restart: undefined }), { standing: { state: "planned" } });
  expect(idle.wave.state).toBe("planned");
});

test("a KubeArmor without restart lets an upgrade follow it, and no confinement, even in the same program", async () => {
  const { inputsOf } = await update("staging", () => restart({ after: [armor({ restart: undefined }).wave] }));
  const { after } = inputsOf.get(`${RESTART} it`).policy;
  const waits = (kind: string) => awaitedWave({ after, id: { kind, digest: "own" } }) !== undefined;
  expect([waits("upgrade"), waits("confinement")]).toEqual([false, true]);
});

test.each(["wave", "report"] as const)(
  "an unrelated restart's %s in the same program counts by its state",
  async (output) => {
    const { inputsOf } = await update("staging", () =>
      restart({ after: [new StagedRestart("database", { triggers: ["other"] })[output]] }),
    );
    expect(inputsOf.get(`${RESTART} it`).policy.after).toEqual([{ state: "complete" }]);
  },
);

test("a stored wave keeps its digests, even one of this very stack", async () => {
  const wave = { state: "complete", changes: { restart: "earlier" }, stack: "platform/staging" };
  const after = [wave, { state: "complete", workloads: [], wave }];
  const kept = [
    { state: "complete", changes: wave.changes },
    { state: "complete", changes: wave.changes, inReport: true },
  ];
  expect((await update("staging", () => restart({ after }))).inputsOf.get(`${RESTART} it`).policy.after).toEqual(kept);
  const { inputsOf } = await update("staging", () => guard({ rollout: { after } }));
  expect(inputsOf.get(`${ROLLOUT} it`).rollout.after).toEqual(kept);
});

describe.each([
  ["SecurityPolicy", (rollout) => policy({ rollout })],
  ["HardeningBaseline", (rollout) => ({ rollout })],
])("the policies of a %s", (name, argsWith) => {
  const policiesWith = async (rollout: () => object) => {
    const { resources } = await underMocks(name, () => argsWith(rollout()), true);
    const policies = [...resources].filter(([key]) => key.startsWith("kubernetes:security.kubearmor.com"));
    return { policies: Object.fromEntries(policies), after: resources.get(`${ROLLOUT} it`).rollout.after };
  };

  test("are neither unknown nor secret in a preview for the sake of the wave that they follow", async () => {
    const { policies } = await policiesWith(() => ({}));
    expect(Object.keys(policies)).not.toEqual([]);
    expect(await policiesWith(() => ({ after: [unknownOutput()] }))).toEqual({ policies, after: [UNKNOWN] });
    expect((await policiesWith(() => ({ after: [pulumi.secret({ state: "complete" })] }))).policies).toEqual(policies);
  });
});
