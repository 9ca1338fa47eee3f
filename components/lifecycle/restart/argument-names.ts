import type { ArgumentNames } from "../../../sdk/model/argument-names.ts";

/** `KubeArmor` takes a restart's arguments under `restart`, and derives `until` and a part of `exclude` from `injection`. */
export const KUBEARMOR_NAMES: ArgumentNames = {
  prefix: "restart.",
  exclusions: "`restart.exclude` or `injection.exempt`",
  missesGoal: "is not as `injection` asks",
};

export function isPartOfKubeArmor(urn: string): boolean {
  return urn.includes("kubearmor:index:KubeArmor$kubearmor:index:StagedRestart$");
}

export const argumentNamesOf = (urn: string): Partial<ArgumentNames> => (isPartOfKubeArmor(urn) ? KUBEARMOR_NAMES : {});
