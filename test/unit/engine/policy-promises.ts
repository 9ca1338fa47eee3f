/** The promises that only a policy's rollout makes. */

import { expect } from "vitest";
import { policyKey, profileKey, receiptOf } from "../../../sdk/model/receipt.ts";
import { isAgent } from "../../simulation/agents.ts";
import { isServing, workloadOf } from "../../simulation/pods.ts";
import { profilesOf } from "../../simulation/receipt.ts";
import type { Claim, History } from "./pipeline.ts";
import { firstLook, REACTION_MS } from "./promises.ts";
import { hasReceipts } from "./world.ts";

/** The names of the policies that the receipt of its node had in the pod's profile. */
function receiptedFor(pod: any, { pods, policies }: Claim): string[] {
  const receipt = receiptOf(pods.find((each) => isAgent(each) && each.spec.nodeName === pod.spec.nodeName));
  const group = receipt?.groups.find(({ profiles }) => profiles.includes(profileKey(profilesOf(pod)[0])));
  const keys = receipt?.policies.filter((_, index) => parseInt(group?.policies ?? "0", 16) & (1 << index)) ?? [];
  const isListed = ({ metadata: { uid } }) =>
    keys.some((key) => key === policyKey({ uid, generation: Number(key.split(".")[1]) }));
  return policies.filter(isListed).map(({ metadata }) => metadata.name);
}

/** No stage passes until each pod that was there in its bake has a receipt for the copy, and none for the old policy. */
export function expectReceiptsForClaims(history: History) {
  if (!hasReceipts(history)) return;
  const { sim, claims, bakeMs } = history;
  for (const claim of claims) {
    const wasBaked = (pod: any) =>
      isServing(pod) &&
      profilesOf(pod).length > 0 &&
      claim.touched.includes(workloadOf(pod)) &&
      Date.parse(pod.status.startTime) < sim.witness.starts.get(workloadOf(pod))! + bakeMs - REACTION_MS;
    for (const pod of claim.pods.filter(wasBaked)) {
      expect(receiptedFor(pod, claim), `the receipt for ${pod.metadata.name} at "${claim.what}"`).toEqual([
        expect.stringMatching(/^guard-stage-/),
      ]);
    }
  }
}

/** A denial that a run could learn of is the end of the change. */
export function expectDenialsToBeReverted(history: History) {
  const { sim, scenario, runs, reports, landed } = history;
  const canTell = !landed.some(({ fault }) =>
    ["stalled sidecars", "silent agents", "a lost node"].includes(fault.what),
  );
  const isKnown = ({ at, pod }) => {
    // A receipt keeps a denial for a later run, which knows the profile by its pods. An alert is heard at once, or never.
    if (scenario.policy.evidence === "receipts")
      return firstLook(history, at) < Infinity && sim.store.get("Pod", pod.metadata);
    // After a kill, a run first waits for the lease.
    const [first] = runs;
    return (
      at + REACTION_MS < first.until ||
      runs.some((run) => !run.report?.idle && run.from + 60_000 < at && at + REACTION_MS < run.until)
    );
  };
  const denial = sim.agents.denials.find(isKnown);
  if (!denial || !canTell) return;
  expect(reports.at(-1)!.state, "the state after a denial").toBe("halted");
  const late = [...sim.witness.starts].filter(([, at]) => at > denial.at + REACTION_MS);
  expect(late, "starts after a denial").toEqual([]);
  const held = sim.store.all("Pod").filter((pod) => sim.witness.isUnderNewRules(pod));
  expect(held.map(workloadOf), "workloads under the policy after a denial").toEqual([]);
}
