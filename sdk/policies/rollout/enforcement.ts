/** A rollout's stages as the engine's steps. Each puts copies of the policies in force in some more namespaces. */
import type { Session } from "../../engine/live/context.ts";
import type { Step } from "../../engine/steps.ts";
import { laggingPod } from "../../fleet/health/fresh-look.ts";
import type { Harm } from "../../fleet/health/symptoms.ts";
import { isNodeUp } from "../../fleet/node-states.ts";
import { containerStatuses, isLive } from "../../fleet/pod.ts";
import { gapsOf, lacksOnlyAgent } from "../../kubearmor/injection/protection.ts";
import type { Pod } from "../../model/kubernetes.ts";
import { listSome } from "../../model/wording.ts";
import type { Denials } from "../../restart/context.ts";
import type { PolicyChange, Restrictions } from "./change.ts";
import { idOf } from "./names.ts";
import { enforce, missingCopy, removeStages } from "./objects.ts";
import type { PlannedStage } from "./stages.ts";

export interface Enforcement {
  session: Session;
  changes: PolicyChange[];
  restrictions: Restrictions;
  denials?: Denials;
}

export function stepOf(
  { session, changes, restrictions, denials }: Enforcement,
  stages: PlannedStage[],
  stage: PlannedStage,
): Step {
  const { cluster, fleet, progress } = session;
  const { nodes, config } = restrictions;
  const id = idOf(session.name);
  const earlier = stages.slice(0, stages.indexOf(stage)).flatMap(({ namespaces }) => namespaces);
  // The last stage also takes the namespaces that had no pods when the stages were made.
  const isLast = stage === stages.at(-1);
  const reached = isLast ? undefined : [...earlier, ...stage.namespaces];
  const listed = new Set(isLast ? earlier : stage.namespaces);
  const watches = (pod: Pod): boolean =>
    listed.has(pod.metadata.namespace ?? "") !== isLast && restrictions.ofPod(pod).length > 0;
  const pods = (on?: string[]): Pod[] => [
    ...fleet.all("Pod").filter((pod) => {
      const { nodeName } = pod.spec;
      return nodeName !== undefined && (on?.includes(nodeName) ?? true) && isLive(pod) && watches(pod);
    }),
  ];

  // A pod that is unprotected anyway holds nothing up. One whose agent is merely down does.
  const countsOnAgent = (pod: Pod): boolean =>
    gapsOf(pod, nodes, config).length === 0 || lacksOnlyAgent(pod, nodes, config);
  const hostsAmong = (names?: string[]): string[] => [
    ...new Set(
      pods(names)
        .filter(countsOnAgent)
        .map(({ spec }) => spec.nodeName ?? ""),
    ),
  ];
  let hosts: string[] | undefined;

  return {
    key: `rollout/Stage/${stage.name}`,
    watches,
    async apply() {
      for (const pod of pods()) denials?.follow(pod);
      for (const change of changes) await enforce(cluster, id, change, reached);
    },
    // An agent does not say when it has applied a policy, so the best evidence is that it is up.
    awaits() {
      const isUp = (name: string): boolean => nodes.agentState(name) === "up";
      if (!fleet.all("Node").some(({ metadata }) => isUp(metadata.name))) return "any KubeArmor agent to be Ready";
      // A node that is lost or has just joined says nothing of the policy, and the judge misses the pods that it costs.
      const isEstablished = (name: string): boolean => isNodeUp(fleet, name) && session.nodeState(name) !== "new";
      const down = (hosts ??= hostsAmong()).filter((name) => !isUp(name) && isEstablished(name));
      // One that is drained loses its agent last.
      const silent = down.length > 0 ? hostsAmong(down) : [];
      return silent.length > 0 ? `KubeArmor's agent to be Ready on ${listSome(silent)}` : undefined;
    },
    async awaitsAfresh() {
      hosts = hostsAmong();
      const agents = hosts.flatMap((name) => nodes.agentOn(name) ?? []);
      const [lagging, missing] = await Promise.all([
        laggingPod(session, agents),
        missingCopy(cluster, id, changes, reached),
      ]);
      return lagging ?? (missing && `the policy ${missing}, which somebody has deleted`);
    },
    async undo(pod) {
      await removeStages(cluster, id);
      const quotation = pod && denials?.quote(pod.metadata.uid);
      if (quotation) progress.say(quotation);
      return "What was in force before is back, in every namespace.";
    },
  };
}

/** No policy takes a container's memory or its image, and a pod that the kubelet turned away has a reason of its own. */
export function hasAnotherCause(pod: Pod, { blamed, reason }: Harm): boolean {
  const isOutOfMemory = containerStatuses(pod).some(
    ({ state, lastState }) => (state?.terminated ?? lastState?.terminated)?.reason === "OOMKilled",
  );
  return !blamed || pod.status?.reason !== undefined || (reason === "crashed" && isOutOfMemory);
}
