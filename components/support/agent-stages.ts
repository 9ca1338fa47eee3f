/** The agents' DaemonSets, between the two resources that stage a change to them. */
import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { digest } from "../../sdk/model/digest.ts";
import type { Controller } from "../../sdk/model/kubernetes.ts";
import type { ChangeId, Wave } from "../../sdk/model/wave.ts";
import { UPGRADE_KIND, type PoolRelease } from "../../sdk/kubearmor/upgrade/request.ts";
import { lifecycleResource } from "../lifecycle/host/dynamic.ts";
import { RENDER_ONLY, type Target } from "../lifecycle/host/lifecycle.ts";
import type { UpgradeInputs, UpgradeOutputs } from "../lifecycle/upgrade/upgrade.ts";
import { daemonSet } from "../objects/agent.ts";
import { scriptsConfigMap } from "../objects/agent-scripts.ts";
import { image } from "../objects/common.ts";
import type { Pool } from "../objects/pools.ts";
import type { AgentSettings } from "../settings/agent.ts";
import type { AgentArgs } from "../types/inputs.ts";
import { allOf } from "./admission.ts";
import { secretOnlyIf } from "./arguments.ts";
import { from } from "./children.ts";
import { isPending } from "./pending.ts";
import { makeWave, predecessors } from "./wave.ts";

type Rollout = pulumi.Unwrap<AgentArgs["rollout"]>;

/** Unlike `apply`, it does not wait for the Outputs inside a plain object. */
function mapRollout({ rollout }: AgentArgs, map: (given: Rollout) => unknown): unknown {
  return isPending(rollout) ? pulumi.output(rollout).apply(map) : map(rollout as Rollout);
}

/**
 * The arguments that the objects are made from. With the pace among them, an `after` that a preview does not know would
 * make every object unknown, and a gate's secret token would make them secret.
 */
export function withoutPace(args: AgentArgs): object {
  return {
    ...args,
    verify: undefined,
    postureRollout: args.postureRollout && undefined,
    rollout: mapRollout(args, (given) => given && undefined),
  };
}

function paceOf(given: Rollout = {}): unknown {
  return given && { ...given, gates: given.gates && pulumi.secret(given.gates), after: predecessors(given.after) };
}

/** What the agents run. It leaves out whatever differs between the clusters of one release: mirror, pools and sizes. */
function upgradeId(settings: AgentSettings): ChangeId {
  const { version, extraArgs, unsafeArgs, namespace } = settings;
  const build = image(settings, "kubearmor").image as string;
  const scripts = scriptsConfigMap(namespace).metadata.name;
  return { kind: UPGRADE_KIND, digest: digest([version, build.split(/[:@]/).at(-1), extraArgs, unsafeArgs, scripts]) };
}

const poolRelease = ({ metadata, spec }: Controller): PoolRelease => ({ name: metadata.name, template: spec.template });

export interface AgentPlan {
  args: AgentArgs;
  settings: pulumi.Output<AgentSettings>;
  pools: pulumi.Output<Pool[]>;
  openShift: pulumi.Output<boolean>;
  connection: pulumi.Output<Target>;
}

/** `upgrade` is in place once every pool's agents are ready, or their upgrade has paused. */
export function stagedAgents(
  parent: pulumi.Resource,
  name: string,
  { args, settings, pools, openShift, connection }: AgentPlan,
  { first, needs }: { first: pulumi.Resource; needs: pulumi.Input<pulumi.Resource[]> },
): { upgrade: pulumi.Resource; wave: pulumi.Output<Wave> } {
  const objects = pulumi
    .all([settings, pools, openShift, pulumi.unsecret(connection)])
    .apply(([known, all, openShift, target]) => {
      // Nobody would replace the pods of a DaemonSet that is only rendered.
      const effective = target === RENDER_ONLY ? { ...known, rollout: false as const } : known;
      return all.map((pool) => daemonSet(effective, pool, { openShift }));
    }) as pulumi.OutputInstance<Controller[]> as pulumi.Output<Controller[]>;
  const inputs = {
    connection,
    namespace: settings.namespace,
    pools: objects.apply((all) => all.map(poolRelease)),
    rollout: mapRollout(args, paceOf),
    maxUnavailable: settings.maxUnavailable,
    readyTimeout: settings.readyTimeout,
    verify: pulumi.output(args.verify).apply((mode) => mode !== "off"),
    change: settings.apply(upgradeId),
  };
  const release = lifecycleResource("AgentRelease", name, inputs, { parent, dependsOn: [first], outputs: [] });

  const create = (suffix: string, index: number): k8s.apps.v1.DaemonSet =>
    new k8s.apps.v1.DaemonSet(
      `${name}-agent${suffix}`,
      from(objects, (all) => all.at(index) as k8s.apps.v1.DaemonSetArgs),
      { parent, dependsOn: allOf(needs, [release]) },
    );
  // The default pool is always there, so it shows even in a preview that cannot see the nodes.
  const main = create("", -1);
  const others = pools.apply((all) => all.slice(0, -1).map((pool, index) => create(`-${pool.name}`, index)));
  // As Pulumi wrote them, and so with whatever the program's transformations did.
  const written = pulumi
    .output(others)
    .apply((rest) => pulumi.output([...rest, main].map(({ metadata, spec }) => ({ metadata, spec }))))
    .apply((all) => all as Controller[]);

  const upgrade = lifecycleResource<UpgradeInputs & UpgradeOutputs>(
    "AgentUpgrade",
    name,
    {
      ...inputs,
      pools: written.apply((all) => all.map(poolRelease)),
      uids: written.apply((all) => all.map(({ metadata }) => metadata.uid)),
    },
    { parent, dependsOn: [main], outputs: ["standing", "change"] },
  );
  // Under Pulumi's mocks nothing runs, and so nothing stands.
  const wave = pulumi
    .all([upgrade.standing, upgrade.change])
    .apply(([standing = { state: "planned" }, change]) => makeWave(standing, change));
  // A short secret can be guessed from its digest.
  return { upgrade, wave: secretOnlyIf([args.version, args.images, args.extraArgs, args.unsafeArgs], wave) };
}
