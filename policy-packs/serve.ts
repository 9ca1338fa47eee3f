import { PolicyPack, type PolicyPackConfig } from "@pulumi/policy";
import { policies } from "./index.ts";

export interface PackOptions {
  /** Nothing blocks, unless the configuration says so. */
  advisory?: boolean;
  configuration?: PolicyPackConfig;
}

/** Starts a pack's server, which a process can do only once. */
export function servePack(name: string, { advisory = false, configuration }: PackOptions = {}): PolicyPack {
  const served = advisory ? policies.map((policy) => ({ ...policy, enforcementLevel: "advisory" as const })) : policies;
  return new PolicyPack(name, { policies: served }, configuration);
}
