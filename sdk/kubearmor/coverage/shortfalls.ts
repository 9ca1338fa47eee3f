/** Why a protected pod is under less than its policies say, each with the way out. docs/coverage.md lists them. */
import type { Shortfall } from "../../model/coverage.ts";
import { excerpt } from "../../model/wording.ts";
import { BPF_MAP_ENTRIES } from "../unenforced.ts";

export type Cause = Omit<Shortfall, "pods">;

const UNSURE: Shortfall["reason"][] = [
  "conflict",
  "awaited",
  // An earlier version of the policy stays in force.
  "refused",
  "unconfirmed",
  "no-receipt",
  "no-resync",
  "too-many-rules",
  "uneven",
];

/** Whether a rule may be blocking all the same, in these pods or beside them. */
export const leavesDoubt = ({ reason }: Cause): boolean => UNSURE.includes(reason);

export const CONFLICT: Cause = {
  reason: "conflict",
  detail:
    "It shares an AppArmor profile with a pod that other policies select, and is under that pod's rules. Give both " +
    "the same labels, or restart it: unless it is privileged or names a profile, a new pod gets a profile of its own.",
};

export const AWAITED: Cause = {
  reason: "awaited",
  detail:
    "Its node has yet to report that the kernel has its rules. That takes seconds; if it lasts, read the log of the " +
    "container `labeller` in the agent's pod there.",
};

export const OTHER_IMAGES: Cause = {
  reason: "other-images",
  detail:
    "Its list of programs was learnt on other images, so what it runs is only audited. Run `learn` again, and review " +
    "the difference.",
};

export const UNCONFIRMED: Cause = {
  reason: "unconfirmed",
  detail:
    "Its profile has the rules, but its node has not found its processes under that profile. If that lasts, restart " +
    "it, and read the log of the container `labeller` in the agent's pod there.",
};

export const NO_RECEIPT: Cause = {
  reason: "no-receipt",
  detail:
    "The agent wrote its profile, and does not say which rules are in it. That is so under another tool's agent or " +
    "one of 0.2.0, with agent.unsafeUnloadProfiles, and for a policy with a field that this package does not know. " +
    "Install or upgrade the agents with this package.",
};

export const NO_RESYNC: Cause = {
  reason: "no-resync",
  detail:
    "On BPF-LSM the agent can overlook a new pod until that is next updated, and this one is left alone, as its " +
    "operator would recreate it. Try a blocked program in it to find out.",
};

export const TOO_MANY_RULES: Cause = {
  reason: "too-many-rules",
  detail:
    `Its rules take more than the ${BPF_MAP_ENTRIES} entries that BPF-LSM holds for a container, so some are dropped, ` +
    "at random. Use directories in place of paths.",
};

export const UNEVEN: Cause = {
  reason: "uneven",
  detail:
    "Rules block in other pods or containers of the workload, and not in all of these. Widen the policy, or add one.",
};

export const LOOSE: Cause = {
  reason: "loose",
  detail:
    "It keeps the profile that an earlier agent gave it for an added capability, which allows mount and ptrace. " +
    "Restart it, as with `kubectl rollout restart`, and the new pod has the strict one.",
};

export const refused = (policy: string, message: string): Cause => ({
  reason: "refused",
  detail: `AppArmor's parser refuses the policy ${policy}, so this version is left out (${excerpt(message)}). Correct it.`,
});

export const ignored = (policy: string, fields: string): Cause => ({
  reason: "ignored",
  detail: `Its node's enforcer or agent ignores ${fields} of the policy ${policy}. Use a rule that it enforces.`,
});

export const ineffective = (policy: string, field: string, why: string): Cause => ({
  reason: "ignored",
  detail: `In the policy ${policy}, ${field} blocks nothing, as ${why}`,
});

export const auditPosture = (policy: string): Cause => ({
  reason: "audit-posture",
  detail:
    `The Allow list of the policy ${policy} blocks nothing, as the posture is "audit". Set it to "block" in ` +
    "namespacePostures.",
});

export const unheard = (policy: string, fields: string): Cause => ({
  reason: "unheard",
  detail:
    `No alert can come of ${fields} of the policy ${policy}. Add its kind to the namespace's visibility in ` +
    "namespacePostures; /proc, /sys and most capabilities are never reported.",
});
