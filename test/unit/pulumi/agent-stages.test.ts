import * as pulumi from "@pulumi/pulumi";
import { expect, test } from "vitest";
import { releaseOf } from "../../../sdk/model/agent-rollout.ts";
import { unguardedUpgrade } from "../../../sdk/rules/kubearmor/upgrade.ts";
import { subjectsOfResource } from "../../../sdk/rules/resource.ts";
import { revealed, underMocks, UNKNOWN, unknownOutput } from "./mocked.ts";

const RELEASE = "pulumi-nodejs:dynamic/kubearmor:AgentRelease";

async function made(args: () => object, preview = false) {
  const { resources } = await underMocks("KubeArmor", args, preview);
  return { daemonSet: resources.get("kubernetes:apps/v1:DaemonSet it-agent"), release: resources.get(`${RELEASE} it`) };
}

test("the DaemonSet replaces no pod by itself unless rollout is false, and the switch changes no pod", async () => {
  const { daemonSet: staged } = await made(() => ({}));
  const { daemonSet: rolling } = await made(() => ({ agent: { rollout: false } }));
  expect([staged, rolling].map(({ spec }) => spec.updateStrategy)).toEqual([
    { type: "OnDelete" },
    { type: "RollingUpdate", rollingUpdate: { maxUnavailable: 1, maxSurge: 0 } },
  ]);
  expect(releaseOf(staged.spec.template)).toMatch(/^\w+$/);
  expect(staged.spec.template).toEqual(rolling.spec.template);
});

test("an unknown wave, a secret gate or a secret verify makes the DaemonSet neither unknown nor secret", async () => {
  const gates = () => [{ http: { url: pulumi.secret("https://gate.invalid/token") } }];
  const paced = await made(
    () => ({ agent: { rollout: { after: [unknownOutput()], gates: gates() } }, verify: pulumi.secret("off") }),
    true,
  );
  expect(paced.daemonSet).toEqual((await made(() => ({}), true)).daemonSet);
  expect(paced.release.rollout.after).toEqual([UNKNOWN]);
  expect(pulumi.runtime.isRpcSecret(paced.release.rollout.gates)).toBe(true);
});

test("the pace is taken from inside an Output too", async () => {
  const { release } = await made(() => ({ agent: pulumi.secret({ rollout: { bake: "1h" } }) }));
  expect(revealed(release).rollout).toMatchObject({ bake: "1h" });
});

test.each([
  [{}, true],
  [{ verify: "off" }, false],
  [{ injection: { enabled: false } }, false],
])("with %j, that the canaries show a denial is %s", async (args, verify) => {
  expect((await made(() => args)).release.verify).toBe(verify);
});

test.each([
  [{ soak: "soon" }, /agent\.rollout\.soak: /],
  [{ through: "half" }, /agent\.rollout\.through: expected one of canary, early, rest/],
  [true, /agent\.rollout: expected false, or an object/],
])("the rollout %j is refused by name", async (rollout, message) => {
  await expect(made(() => ({ agent: { rollout } }))).rejects.toThrow(message);
});

test.each([
  [undefined, 0],
  [{ soak: "0s", bake: "5m" }, 0],
  [{ soak: "0s" }, 1],
  [false, 1],
])("the packs give the rollout %j %i warnings", async (rollout, count) => {
  const { release } = await made(() => ({ agent: { rollout } }));
  const [subject] = subjectsOfResource({ type: RELEASE, name: "it", props: revealed(release) });
  expect(unguardedUpgrade.types).toEqual([subject!.type]);
  expect(unguardedUpgrade.check(subject!, {} as any)).toHaveLength(count);
});
