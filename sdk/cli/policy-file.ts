import { readDocuments } from "../audit/documents.ts";
import { displayName } from "../audit/text-file.ts";
import type { Connection } from "../model/cluster.ts";
import { InputError, parseInput } from "../model/errors.ts";
import { type Policy, stagedRestartArgs } from "../model/policy.ts";

export interface PolicyFile {
  policy: Policy;
  connection: Connection;
  /** What was assumed. */
  notes: string[];
}

/** The goal of settings that name none, as the `restart` of `KubeArmor` does not. */
export const CONFINE = { until: { confined: true } };

/** The arguments of `StagedRestart`, from a YAML or JSON file. An empty one asks for every default. */
export async function readPolicyFile(file: string): Promise<PolicyFile> {
  const [first, second] = await readDocuments(file);
  if (second) {
    throw new InputError(
      `${second.file}:${second.lineOf([])}: a second document begins; keep the settings of one restart in a file`,
    );
  }
  const value = first?.value ?? {};
  if (typeof value !== "object" || Array.isArray(value)) {
    throw new InputError(`${displayName(file)}: expected a restart's settings, such as "soak: 1m"`);
  }
  const subject = `The settings file ${displayName(file)}`;
  const hasGoal = "until" in value || "triggers" in value;
  const args = parseInput(stagedRestartArgs, hasGoal ? value : { ...CONFINE, ...value }, subject);
  const lack = first ? "has neither until nor triggers" : "is empty";
  const notes = hasGoal ? [] : [`${subject} ${lack}, so this plan is for until: { confined: true }.`];
  const { kubeconfig, context, cluster, requestsPerSecond, ...policy } = args;
  return { policy, connection: { kubeconfig, context, cluster, requestsPerSecond }, notes };
}
