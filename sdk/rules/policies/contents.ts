import { pathName } from "../../model/errors.ts";
import { DEFAULT_ACTION, RULE_LISTS } from "../../model/security-policy/flatten.ts";
import { type Field } from "../field.ts";
import { violationIf } from "../rule.ts";
import { and, type Truth, when } from "../truth.ts";
import { CLUSTER_POLICY, HOST_POLICY, POD_POLICY, POLICY_TYPES, policyRule } from "./kinds.ts";

export function blocks(...holders: Field[]): Truth {
  const action = holders.map((holder) => holder.at("action")).find(({ given }) => given);
  return when(action?.text() ?? DEFAULT_ACTION, (known) => known === "Block");
}

const isSet = (flag: Field): Truth => flag.unknown ?? flag.raw === true;

/** Whether it spares some programs, some users, or reading. */
export const isNarrowed = (entry: Field): boolean =>
  entry.at("fromSource").items().length > 0 ||
  entry.at("pts").raw === false ||
  ["readOnly", "ownerOnly"].some((flag) => isSet(entry.at(flag)) === true);

/** A value that is not known yet is far more often a path than the root, so it raises no doubt. */
export function coversAll(entry: Field): Truth {
  const everything =
    /^\/?\*\*(?:\/\*)?$/.test(entry.at("pattern").knownText() ?? "") ||
    (entry.at("dir").knownText() === "/" && isSet(entry.at("recursive")));
  return and(everything, !isNarrowed(entry));
}

const HARM_BY_TYPE: Record<string, string> = {
  [POD_POLICY]: "every pod that it selects crashes, all replicas at once",
  [CLUSTER_POLICY]: "every pod that it selects crashes, in all of its namespaces at once",
  [HOST_POLICY]: "every node that it selects stops working",
};

export const blocksEverything = policyRule(
  {
    id: "policy-blocks-everything",
    severity: "block",
    summary: "A KubeArmor policy must not block every file or every program.",
    help: "Every pod or node that it selects stops, all at once. Name what to block, or list what is needed with Allow.",
    types: Object.keys(HARM_BY_TYPE),
  },
  (spec, { type }) =>
    ["process", "file"].flatMap((name) => {
      const section = spec.at(name);
      const entries = ["matchDirectories", "matchPatterns"].flatMap((list) => section.at(list).items());
      return entries.flatMap((entry) =>
        violationIf(and(coversAll(entry), blocks(entry, section, spec)), {
          severity: "block",
          path: entry.path,
          message:
            `Its ${pathName(entry.path)} blocks every ${name === "file" ? "file" : "program"}, so ${HARM_BY_TYPE[type]}. ` +
            "To fix it, name what to block, or list what is needed with action: Allow.",
        }),
      );
    }),
);

const LISTS = [...RULE_LISTS.map(([section, list]) => [section, list]), ["presets"], ["ingress"], ["egress"]];

export const noRules = policyRule(
  {
    id: "policy-no-rules",
    severity: "warn",
    summary: "A KubeArmor policy should hold at least one rule.",
    help: "What was thought to be blocked is not. Add a rule.",
    types: POLICY_TYPES,
  },
  (spec) =>
    violationIf(!spec.at("apparmor").raw && LISTS.every((path) => spec.at(...path).items().length === 0), {
      severity: "warn",
      path: spec.path,
      message:
        "It does nothing, as it has no rules: an action alone applies to nothing. " +
        "To fix it, add a rule, such as one under process.matchPaths.",
    }),
);
