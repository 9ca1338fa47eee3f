import type { Rule } from "../rule.ts";
import { blocksEverything, noRules } from "./contents.ts";
import { blocksEssentials } from "./essentials.ts";
import { ignoredSelector, noNamespace, selectsNothing } from "./selector.ts";

/** What can be said of a KubeArmor policy without a cluster. */
export const POLICY_RULES: readonly Rule[] = [
  blocksEverything,
  blocksEssentials,
  noRules,
  selectsNothing,
  ignoredSelector,
  noNamespace,
];
