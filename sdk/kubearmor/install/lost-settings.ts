/** Settings of an install that is taken over, which decide what is blocked, and which our defaults would change. */
import { InputError } from "../../model/errors.ts";
import type { Labels } from "../../model/kubernetes.ts";
import { flagOf, itemsOf } from "../agents.ts";

export interface OldSettings {
  /** Where its agents run. */
  namespace?: string;
  /** The data of the agents' ConfigMap. */
  config: Labels;
  flags: string[];
}

/** The arguments that a takeover may need the program to state. */
export const CARRIED_ARGUMENTS = [
  "defaultPosture.file",
  "defaultPosture.network",
  "defaultPosture.capabilities",
  "hostPolicies",
  "untrackedNamespaces",
] as const;

export type CarriedArgument = (typeof CARRIED_ARGUMENTS)[number];

/** The ConfigMap outranks a flag. */
const settingOf = ({ config, flags: args }: OldSettings, key: string): string | undefined =>
  config[key] ?? flagOf({ args }, key);

/** The value that keeps each setting as it is, where that is not our default. */
function carriedValues(old: OldSettings, namespace: string): Record<CarriedArgument, unknown> {
  const posture = (key: string): string | undefined => (settingOf(old, key) === "block" ? "block" : undefined);
  const untrackedAnyway = ["", "kube-system", "kubearmor", namespace, old.namespace];
  const untracked = itemsOf(settingOf(old, "untrackedNs") ?? "").filter((name) => !untrackedAnyway.includes(name));
  return {
    "defaultPosture.file": posture("defaultFilePosture"),
    "defaultPosture.network": posture("defaultNetworkPosture"),
    "defaultPosture.capabilities": posture("defaultCapabilitiesPosture"),
    hostPolicies: /^(?:1|t|true)$/i.test(settingOf(old, "enableKubeArmorHostPolicy") ?? "") || undefined,
    untrackedNamespaces: untracked.length > 0 ? untracked : undefined,
  };
}

/** Throws if a default would switch policies off, or on in a namespace where they are off. */
export function refuseLostSettings(old: OldSettings, namespace: string, stated: readonly CarriedArgument[]): void {
  const values = carriedValues(old, namespace);
  const lost = CARRIED_ARGUMENTS.filter((argument) => values[argument] !== undefined && !stated.includes(argument));
  if (lost.length === 0) return;
  const needed = lost.map((argument) => `${argument}: ${JSON.stringify(values[argument])}`);
  throw new InputError(
    "takeOver: the old install has settings that decide what is blocked, and the defaults here differ. Nothing was " +
      `changed. To keep them, set ${needed.join(", ")}. To change one, give it the value that you want.`,
  );
}
