/** What an update does to the agents at once, because no stage can hold it back. */
import { selectsNode } from "../../sdk/fleet/node-match.ts";
import { isHalfway } from "../../sdk/kubearmor/agents.ts";
import { enforcerState } from "../../sdk/model/enforcer.ts";
import { InputError } from "../../sdk/model/errors.ts";
import type { Controller, Labels, Node } from "../../sdk/model/kubernetes.ts";
import { listSome } from "../../sdk/model/wording.ts";
import { configMap } from "../objects/agent.ts";
import { SCRIPTS } from "../objects/agent-scripts.ts";
import type { AgentSettings } from "../settings/agent.ts";

/** The argument behind each key of the agents' ConfigMap that bears on what is blocked or logged. */
const LIVE_ARGUMENTS = {
  visibility: "visibility",
  hostVisibility: "hostVisibility",
  untrackedNs: "untrackedNamespaces",
};

/** These have stages of their own, unless `postureRollout` is false. */
const POSTURE_ARGUMENTS = {
  defaultFilePosture: "defaultPosture.file",
  defaultNetworkPosture: "defaultPosture.network",
  defaultCapabilitiesPosture: "defaultPosture.capabilities",
};

/** `installed` is the data of the ConfigMap that the agents read now. */
export function liveSettingsWarning(settings: AgentSettings, installed: Labels | undefined): string | undefined {
  if (!installed) return undefined;
  const wanted = configMap(settings).data as Labels;
  const changes = Object.entries({ ...(settings.postureRollout === false && POSTURE_ARGUMENTS), ...LIVE_ARGUMENTS })
    .filter(([key]) => installed[key] !== wanted[key])
    .map(([key, argument]) => `${argument} (from ${installed[key] ?? "unset"} to ${wanted[key]})`);
  if (changes.length === 0) return undefined;
  return (
    `The change of ${listSome(changes, changes.length)} reaches all nodes at once. The agents apply these settings ` +
    "as they run, so there are no stages for them, and a revert of the agents does not take them back."
  );
}

interface Move {
  node: string;
  from: Controller;
  to: Controller;
}

/** The nodes with a working agent that `wanted` gives to another DaemonSet than `installed` does. */
export function poolMoves(wanted: Controller[], installed: Controller[], nodes: Node[]): Move[] {
  return nodes.flatMap((node) => {
    const [from, to] = [installed, wanted].map((all) => all.find(({ spec }) => selectsNode(spec.template.spec, node)));
    const works = enforcerState(node)?.pending === false;
    return works && from && to && from.metadata.name !== to.metadata.name ? { node: node.metadata.name, from, to } : [];
  });
}

const nodesOf = (moves: Move[]): string => listSome(moves.map(({ node }) => node));

export function poolMovesWarning(moves: Move[]): string | undefined {
  if (moves.length === 0) return undefined;
  return (
    `This update moves ${nodesOf(moves)} to another pool. Kubernetes replaces the agents of all such nodes at once, ` +
    "outside the stages. Those that use BPF-LSM block nothing until the new agent is up."
  );
}

/** The flags that a pool sets. */
const OF_POOL = /^-(?:criSocket|lsm)=/;

/** What an agent runs, less what follows from its pool. */
function softwareOf({ spec: { template } }: Controller): string {
  const { containers, volumes = [] } = template.spec;
  const { image, args = [] } = containers[0] ?? {};
  const scripts = volumes.find(({ name }) => name === SCRIPTS.name)?.configMap?.name;
  return JSON.stringify([image, scripts, args.filter((flag) => !OF_POOL.test(flag))]);
}

/** A move must not carry an untried release past the stages. One node is no more than a canary. */
export function refuseUntriedMoves(moves: Move[]): void {
  const untried = moves.filter(({ from, to }) => softwareOf(from) !== softwareOf(to) || isHalfway(from));
  if (untried.length <= 1) return;
  throw new InputError(
    `nodePools: this update would move ${nodesOf(untried)} to another pool, which replaces their agents at once, with ` +
      "an image, flags or scripts that have not passed the stages. Nothing was changed. Finish the upgrade in one " +
      "update and change the pools in another, or set agent.rollout: false for this one.",
  );
}
