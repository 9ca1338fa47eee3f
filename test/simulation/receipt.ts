/** A node's receipt, as its sidecar writes it. */
import { podKey } from "../../sdk/model/enforcer.ts";
import { policyKey, profileKey, type WrittenReceipt } from "../../sdk/model/receipt.ts";
import type { Denial } from "./agents.ts";
import { selects } from "./selectors.ts";

export const profilesOf = (pod: any): string[] =>
  Object.values<string>(pod.metadata.annotations ?? {}).flatMap((value) => /^localhost\/(.*)/.exec(value)?.[1] ?? []);

interface NodeFacts {
  at: number;
  /** Those that have a profile. */
  pods: any[];
  policies: any[];
  refused: [policy: any, message: string][];
  conflicts: any[];
  hasAllowList: (pod: any) => boolean;
  denials?: Denial[];
  feed?: WrittenReceipt["feed"];
}

export function receiptText({
  at,
  pods,
  policies,
  refused,
  conflicts,
  hasAllowList,
  denials,
  feed,
}: NodeFacts): string {
  const reached = policies.filter((policy) => pods.some((pod) => selects(policy, pod)));
  const bitsOf = (pod: any) =>
    reached.reduce((bits, policy, index) => (selects(policy, pod) ? bits | (1n << BigInt(index)) : bits), 0n);
  const keysOf = (pod: any) => profilesOf(pod).map(profileKey);
  const podKeys = (some: any[]) => some.map(({ metadata }) => podKey(metadata.uid));
  return JSON.stringify({
    at: Math.floor(at / 1000),
    policies: reached.map(({ metadata }) => policyKey(metadata)),
    groups: [...Map.groupBy(pods, (pod) => bitsOf(pod).toString(16))].map(([bits, group]) => ({
      policies: bits,
      allowLists: group.some(hasAllowList) ? ["file"] : [],
      profiles: [...new Set(group.flatMap(keysOf))],
    })),
    refused: Object.fromEntries(refused.map(([{ metadata }, message]) => [policyKey(metadata), message])),
    seen: podKeys(pods),
    conflicts: podKeys(conflicts),
    feed,
    denials: denials?.map(({ pod, program, at: deniedAt }) => ({
      profile: keysOf(pod)[0],
      operation: "exec",
      resource: program,
      command: "entrypoint.sh",
      at: Math.floor(deniedAt / 1000),
    })),
  } satisfies WrittenReceipt);
}
