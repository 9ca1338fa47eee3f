/** An install's postures, behind the resource that tries and stages a change of them. */
import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { UPGRADE_KIND } from "../../sdk/kubearmor/upgrade/request.ts";
import {
  annotationsFor,
  type Postures,
  type PostureSettings,
} from "../../sdk/model/security-policy/namespace-settings.ts";
import type { Wave } from "../../sdk/model/wave.ts";
import { POSTURES_RUN } from "../../sdk/policies/rollout/names.ts";
import { lifecycleResource } from "../lifecycle/host/dynamic.ts";
import type { Target } from "../lifecycle/host/lifecycle.ts";
import type { PosturesOutputs } from "../lifecycle/postures/postures.ts";
import type { AgentSettings } from "../settings/agent.ts";
import { secretOnlyIf } from "../support/arguments.ts";
import { from } from "../support/children.ts";
import { after } from "../support/survey.ts";
import { joinWaves, makeWave, predecessors } from "../support/wave.ts";
import type { AgentArgs } from "../types/inputs.ts";
import { declaredLists } from "./declared-lists.ts";

interface Install {
  args: AgentArgs;
  settings: pulumi.Output<AgentSettings>;
  connection: pulumi.Output<Target>;
  /** What comes before all that the install writes. */
  first: pulumi.Resource;
  /** A restart confines pods after the postures are written. */
  soonConfined: boolean;
}

const restarting = new WeakSet<pulumi.Resource>();

/** Notes that this install goes on to restart workloads, so that its postures are tried on those too. */
export const noteRestart = (install: pulumi.Resource): void => void restarting.add(install);

export const isPartOfRestarting = ({ parent }: pulumi.ResourceOptions = {}): boolean =>
  parent !== undefined && restarting.has(parent);

/** The wave of an upgrade, joined by that of the postures if they are staged. */
export function withPostures([upgrade, postures]: [Wave, Wave]): Wave {
  if (postures.state === "planned") return upgrade;
  return joinWaves({ [UPGRADE_KIND]: upgrade.state === "planned" ? undefined : upgrade, [POSTURES_RUN]: postures });
}

function wantedBy({ defaultPosture, namespacePostures }: AgentSettings): PostureSettings {
  const namespaces = Object.entries(namespacePostures).map(([name, { visibility, ...own }]) => [name, own] as const);
  return { default: defaultPosture, namespaces: Object.fromEntries(namespaces) };
}

/** Annotates the namespaces, and gives the default posture that may be written. Without postures it stages nothing. */
export function stagedPostures(
  parent: pulumi.Resource,
  name: string,
  install: Install,
): { defaultPosture: pulumi.Output<Postures>; patches: pulumi.Resource[]; wave?: pulumi.Output<Wave> } {
  const { args, settings } = install;
  if (!args.defaultPosture && !args.namespacePostures) return { defaultPosture: settings.defaultPosture, patches: [] };
  const wanted = secretOnlyIf([args.defaultPosture, args.namespacePostures], settings.apply(wantedBy));
  const passage = passageOf(parent, name, install, wanted);
  // A preview supposes that the rollout passes. Under Pulumi's mocks nothing runs.
  const written = pulumi.runtime.isDryRun()
    ? after([passage], wanted)
    : pulumi.all([passage.written, wanted]).apply(([passed, all]) => passed ?? all);

  // Each patch owns only its annotations: removing an entry takes them off, and leaves the namespace.
  const annotate = (namespace: string): pulumi.Resource => {
    const patch = from(pulumi.all([written, settings]), ([{ namespaces }, { namespacePostures }]) => {
      const own = { ...namespaces[namespace], visibility: namespacePostures[namespace]?.visibility };
      return {
        metadata: { name: namespace, annotations: { ...annotationsFor(own), "pulumi.com/patchForce": "true" } },
      };
    });
    return new k8s.core.v1.NamespacePatch(`${name}-posture-${namespace}`, patch, {
      parent,
      dependsOn: [install.first],
    });
  };
  const declared = Object.keys(args.namespacePostures ?? {});
  const patches = declared.map(annotate);
  // An entry whose removal would block is kept until that has passed.
  written.apply(({ namespaces }) =>
    Object.keys(namespaces)
      .filter((each) => !declared.includes(each))
      .forEach(annotate),
  );

  const wave = pulumi
    .all([passage.standing, passage.change])
    .apply(([standing = { state: "planned" }, change]) => makeWave(standing, change));
  return { defaultPosture: written.apply((known) => known.default), patches, wave };
}

function passageOf(
  parent: pulumi.Resource,
  name: string,
  { args, connection, first, soonConfined }: Install,
  postures: pulumi.Output<PostureSettings>,
): ReturnType<typeof lifecycleResource<PosturesOutputs>> {
  const { postureRollout: given = {} } = args;
  const rollout = given && {
    ...given,
    gates: given.gates && pulumi.secret(given.gates),
    after: predecessors(given.after),
  };
  // Pulumi does not store a resource whose creation fails or is killed, so one that comes before it removes what it left.
  const guard = lifecycleResource(
    "PosturesCleanup",
    name,
    { run: POSTURES_RUN, recordNamespace: given ? given.recordNamespace : undefined, connection },
    { parent, dependsOn: [first], outputs: [] },
  );
  return lifecycleResource<PosturesOutputs>(
    "Postures",
    name,
    { postures, rollout, connection, soonConfined, declaredLists: guard.urn.apply(() => declaredLists(parent)) },
    { parent, dependsOn: [guard], outputs: ["written", "standing", "change"] },
  );
}
