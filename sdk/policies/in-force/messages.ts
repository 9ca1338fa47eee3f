import type { Pod } from "../../model/kubernetes.ts";
import { listSome } from "../../model/wording.ts";

export const namesOf = (pods: Pod[]): string =>
  listSome(pods.map(({ metadata }) => `pod ${metadata.namespace}/${metadata.name}`));

export const standInNote = (nodes: string[]): string =>
  `On ${listSome(nodes)} no receipt tells which rules are in force, as with BPF-LSM, so a Ready agent stands in for one.`;

export const conflictNote = (pods: Pod[]): string =>
  `The change does not reach ${namesOf(pods)}: its AppArmor profile is shared with a pod that has other rules. ` +
  "`npx pulumi-kubearmor coverage` says more.";
