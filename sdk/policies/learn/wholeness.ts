/** Why a list is not whole, and what would make it so. */
import type { LearningGap } from "../../model/learning.ts";

export type Gap = LearningGap;

const RESTART = "Restart it while learn listens, as a StagedRestart with a new trigger does.";

const DETAILS: Record<Exclude<Gap["reason"], "past-limits">, string> = {
  "no-start": `No start was heard. ${RESTART}`,
  "no-stop": `No stop was heard. ${RESTART}`,
  "no-run": "No successful run was heard. Listen until its next, or start one with `kubectl create job --from`.",
  "no-kernel-feed":
    "Its nodes offer no audit log, as under BPF-LSM, and the agent's feed misses programs as a container starts. " +
    "So no whole list can be made there.",
  unconfined: "Its pods have no KubeArmor profile, or one that cannot be made to audit. `coverage` says why.",
  unlabelled:
    "Its new pods lack the label of their images, which this package's controller gives to a pod whose nodes all have " +
    "AppArmor. Give it a nodeSelector for those nodes.",
  "no-labels": "Its pods have no label to select them by. Add one to its template.",
  privileged: "A privileged container shares its profile with that of any later image, so no list can bind to it.",
};

export const gap = (reason: keyof typeof DETAILS): Gap => ({ reason, detail: DETAILS[reason] });
