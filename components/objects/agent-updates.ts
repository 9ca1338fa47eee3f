/** How a change to the agents' template reaches their pods. */
import { releaseOf } from "../../sdk/model/agent-rollout.ts";
import type { Controller, Labels, UpdateStrategy } from "../../sdk/model/kubernetes.ts";
import type { AgentSettings } from "../settings/agent.ts";
import { readyWithin } from "./common.ts";
import type { Pool } from "./pools.ts";

const ROUNDS_PER_TIMEOUT = 16;

/** Pulumi's timeout covers a whole rolling update. It grows fourfold at a time, so that autoscaling seldom changes it. */
function rolloutLength(maxUnavailable: number | string, { size }: Pool): number {
  const atOnce =
    typeof maxUnavailable === "number" ? maxUnavailable : Math.ceil((size * parseInt(maxUnavailable)) / 100);
  let times = 1;
  while (times * ROUNDS_PER_TIMEOUT * atOnce < size) times *= 4;
  return times;
}

/** A pool's strategy, and the annotations that tell Pulumi what to wait for. */
export function updating(settings: AgentSettings, pool: Pool): { updateStrategy: UpdateStrategy; annotations: Labels } {
  const { rollout, maxUnavailable = 1 } = settings;
  if (rollout === false) {
    return {
      updateStrategy: { type: "RollingUpdate", rollingUpdate: { maxUnavailable, maxSurge: 0 } },
      annotations: readyWithin(settings, rolloutLength(maxUnavailable, pool)),
    };
  }
  return {
    updateStrategy: { type: "OnDelete" },
    // Pulumi would wait for pods that only the stages replace. Unlike skipAwait, this keeps its wait for a deletion.
    annotations: { ...readyWithin(settings), "pulumi.com/waitFor": "jsonpath={.metadata.uid}" },
  };
}

/** The installed DaemonSets whose pods go if the cluster is given `wanted` in their place. */
export function replacedBy(wanted: Controller[], installed: Controller[]): Controller[] {
  const kept = wanted.map(({ spec }) => releaseOf(spec.template));
  return installed.filter(({ spec }) => !kept.includes(releaseOf(spec.template)));
}
