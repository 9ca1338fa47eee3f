import type { Session } from "../engine/live/context.ts";
import { conditionOf } from "../fleet/pod.ts";
import { MINUTE } from "../model/duration.ts";
import type { Pod } from "../model/kubernetes.ts";

/** The scheduler names the node that it is clearing within moments, but the victim may take its grace period to go. */
const REMEMBERED_FOR = 2 * MINUTE;

/** The pods, of any namespace, that the scheduler has lately removed to make room. */
export class Preemptions {
  readonly #clock: Session["clock"];
  #victims: { pod: Pod; at: number }[] = [];

  constructor({ fleet, clock }: Pick<Session, "fleet" | "clock">) {
    this.#clock = clock;
    fleet.subscribe((kind, object) => {
      const pod = object as Pod;
      if (kind !== "Pod" || conditionOf(pod, "DisruptionTarget")?.reason !== "PreemptionByScheduler") return;
      const others = this.#recent().filter((victim) => victim.pod.metadata.uid !== pod.metadata.uid);
      this.#victims = [...others, { pod, at: clock.now() }];
    });
  }

  any(): boolean {
    return this.#recent().length > 0;
  }

  /** Names the pod that made room for this one, if any did. */
  victimOf({ spec, status }: Pod): string | undefined {
    const node = spec.nodeName ?? status?.nominatedNodeName;
    const victim = this.#recent().find(
      ({ pod }) => pod.spec.nodeName === node && priorityOf(pod.spec) < priorityOf(spec),
    );
    return victim && `pod ${victim.pod.metadata.namespace}/${victim.pod.metadata.name} on node ${node}`;
  }

  #recent(): { pod: Pod; at: number }[] {
    return this.#victims.filter(({ at }) => this.#clock.now() - at < REMEMBERED_FOR);
  }
}

const priorityOf = ({ priority = 0 }: Pod["spec"]): number => priority;
