import type { Fleet } from "../../fleet/fleet.ts";
import { containerStatuses } from "../../fleet/pod.ts";
import { podUserIn, throwawayName } from "../../fleet/throwaway.ts";
import type { Alert } from "../../model/alert.ts";
import type { Clock } from "../../model/clock.ts";
import { type Cluster, RESOURCES } from "../../model/cluster.ts";
import { milliseconds, MINUTE, SECOND } from "../../model/duration.ts";
import { messageOf } from "../../model/errors.ts";
import type { Pod } from "../../model/kubernetes.ts";
import type { Rollout } from "../../model/security-policy/rollout.ts";
import { excerpt, listSome } from "../../model/wording.ts";
import type { Findings } from "./findings.ts";
import type { WorkloadNeed } from "./needs.ts";
import { kindProved, placeProbes, type Probe, probePod } from "./probes.ts";

export interface ProbeSetting {
  cluster: Cluster;
  clock: Clock;
  /** Kept current by watches. */
  fleet: Fleet;
  id: string;
  rollout: Rollout;
}

/** Runs a trial's probes. If one raises no alert, the trial cannot vouch for the workloads that it was placed for. */
export class ProbeRunner {
  readonly #setting: ProbeSetting;
  readonly #findings: Findings;
  /** By "namespace/name", each with its pod as last seen. */
  readonly #probes = new Map<string, Probe & { pod?: Pod }>();
  #needs: WorkloadNeed[] = [];

  constructor(setting: ProbeSetting, findings: Findings) {
    this.#setting = setting;
    this.#findings = findings;
  }

  /** `agentImages` is by node. Unless told otherwise a probe runs that image, which its node is sure to have. */
  async start(needs: WorkloadNeed[], agentImages: Map<string | undefined, string | undefined>): Promise<void> {
    const { cluster, fleet, id, rollout } = this.#setting;
    this.#needs = needs;
    const seconds = Math.ceil(
      (milliseconds(rollout.trial) + 2 * milliseconds(rollout.probe.timeout) + 10 * MINUTE) / SECOND,
    );
    const start = async (probe: Probe): Promise<void> => {
      this.#probes.set(`${probe.namespace}/${probe.name}`, probe);
      const image = rollout.probe.image ?? agentImages.get(probe.node);
      const user = podUserIn(fleet.namespace(probe.namespace), 65534);
      await cluster
        .create(RESOURCES.Pod, probePod(id, probe, { ...rollout.probe, image, seconds, user }))
        .catch((error: unknown) => this.#doubt(probe, `A probe was refused. ${excerpt(messageOf(error), 500)}.`));
    };
    await Promise.all(placeProbes(needs, throwawayName("kubearmor-probe")).map(start));
  }

  seePod(pod: Pod): void {
    const probe = this.#probes.get(`${pod.metadata.namespace}/${pod.metadata.name}`);
    if (probe) probe.pod = pod;
  }

  seeAlert(alert: Alert): void {
    const kind = kindProved(alert);
    if (kind) this.#probes.get(`${alert.namespace}/${alert.pod}`)?.heard.set(kind, this.#setting.clock.now());
  }

  /** Whether each probe has been heard since then, in every kind. */
  provedSince(since: number): boolean {
    return [...this.#probes.values()].every((probe) => unheard(probe, since).length === 0);
  }

  doubtSilence(since: number): void {
    for (const [key, probe] of this.#probes) {
      const kinds = unheard(probe, since);
      if (kinds.length === 0) continue;
      if (!this.#setting.fleet.node(probe.node) && probe.heard.size > 0) {
        // Its node has left the cluster, with every pod that there was to hear.
        this.#probes.delete(key);
        continue;
      }
      const obstacle = whyNotRunning(probe.pod);
      const cause =
        `For ${this.#setting.rollout.probe.timeout}, the agent on node ${probe.node} raised no ${listSome(kinds)} alert ` +
        `for a probe in ${probe.namespace}${obstacle ? `, which is not running (${obstacle}); see rollout.probe` : ""}.`;
      this.#doubt(probe, cause);
    }
  }

  /** A silent probe affects the workloads on its node, and those of its namespace if it is the only probe there. */
  #doubt(probe: Probe, cause: string): void {
    const concerned = this.#needs.filter(({ node, namespace }) => node === probe.node || namespace === probe.namespace);
    const onNode = concerned.filter(({ node }) => node === probe.node);
    const isAlone = ![...this.#probes.values()].some((other) => other !== probe && other.namespace === probe.namespace);
    for (const { workload } of isAlone ? concerned : onNode) this.#findings.doubt({ workload, cause });
  }
}

function whyNotRunning(pod: Pod | undefined): string | undefined {
  return pod && (pod.status?.reason ?? containerStatuses(pod)[0]?.state?.waiting?.reason);
}

function unheard({ kinds, heard }: Probe, since: number): string[] {
  return kinds.filter((kind) => (heard.get(kind) ?? -Infinity) < since);
}
