/** The agents' pods by node, kept current one pod at a time, since an upgrade changes thousands. */
import type { Fleet } from "../../fleet/fleet.ts";
import { Groups } from "../../fleet/groups.ts";
import { betweenCrashes } from "../../fleet/health/symptoms.ts";
import { controllerOf, isReady, isTerminating } from "../../fleet/pod.ts";
import { releaseOf } from "../../model/agent-rollout.ts";
import { enforcerState } from "../../model/enforcer.ts";
import type { Pod, PodTemplate } from "../../model/kubernetes.ts";
import { isAgent, nodeMeantFor } from "../injection/fitness.ts";
import type { PoolRelease } from "./request.ts";

export const poolOf = (agent: Pod): string | undefined => controllerOf(agent)?.name;

export const isOld = (agent: Pod, pool: PoolRelease): boolean => releaseOf(agent) !== releaseOf(pool.template);

/** With `unsafeUnloadProfiles` the agent writes the profiles, and running pods lose theirs whenever it does. */
export function unloadsProfiles({ spec }: PodTemplate): boolean {
  const variables = spec.containers.flatMap(({ env = [] }) => env);
  return variables.some(({ name, value }) => name === "PROFILE_WRITER" && value === "agent");
}

export class Agents {
  readonly fleet: Fleet;
  readonly #byNode = new Groups<Pod>();

  constructor(fleet: Fleet, namespace: string) {
    this.fleet = fleet;
    const see = (pod: Pod): void => {
      const node = isAgent(pod) && pod.metadata.namespace === namespace ? nodeMeantFor(pod) : undefined;
      if (node === undefined) return;
      if (fleet.get("Pod", pod.metadata.uid)) this.#byNode.set(node, pod.metadata.uid, pod);
      else this.#byNode.delete(node, pod.metadata.uid);
    };
    for (const pod of fleet.within("Pod", namespace)) see(pod);
    fleet.subscribe((kind, object) => kind === "Pod" && see(object as Pod));
  }

  /** The one that is not terminating, even if it still waits for room. */
  agentOn(node: string | undefined): Pod | undefined {
    return this.#byNode.of(node ?? "").findLast((pod) => !isTerminating(pod));
  }

  enforcerOf(node: string | undefined): string | undefined {
    return enforcerState(this.fleet.node(node))?.enforcer;
  }

  /** By node. */
  of(pool: string): [string, Pod][] {
    return [...this.#byNode.names()].flatMap((node): [string, Pod][] => {
      const agent = this.agentOn(node);
      return agent && poolOf(agent) === pool ? [[node, agent]] : [];
    });
  }

  /** Whether the node's agent is up, and not just between two crashes. `now` is the server's. */
  works(node: string, now: number): boolean {
    const agent = this.agentOn(node);
    const isSteady = agent !== undefined && isReady(agent) && !betweenCrashes(agent, now);
    return isSteady && !enforcerState(this.fleet.node(node))?.pending;
  }
}
