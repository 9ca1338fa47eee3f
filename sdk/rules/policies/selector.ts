/** KubeArmor's selectors look like those of Kubernetes, and mean something else. */
import { pathName } from "../../model/errors.ts";
import { type Field } from "../field.ts";
import { type Violation, violationIf } from "../rule.ts";
import type { Subject } from "../subject.ts";
import { CLUSTER_POLICY, HOST_POLICY, POD_POLICY, policyRule } from "./kinds.ts";

const expressionsOf = (spec: Field): Field[] => spec.at("selector", "matchExpressions").items();
const is = (expression: Field, key: string, operator: string): boolean =>
  expression.at("key").raw === key && expression.at("operator").raw === operator;
const warning = ({ path }: Field, message: string): Violation => ({ severity: "warn", path, message });

function bareValues(expression: Field): Violation[] {
  if (expression.at("key").raw !== "label") return [];
  const effect = expression.at("operator").raw === "NotIn" ? "excludes" : "selects";
  return expression
    .at("values")
    .items()
    .flatMap((value) => {
      const text = value.knownText();
      if (text === undefined || text.includes("=")) return [];
      const message =
        `Its ${pathName(value.path)} ${effect} nothing, as each value is a whole label. ` +
        `To fix it, put the label's key in front, as in "tier=${text}".`;
      return [warning(value, message)];
    });
}

function noTarget(spec: Field, { type, namespace, body }: Subject): Violation[] {
  const nodeLabels = spec.at("nodeSelector", "matchLabels");
  if (type === HOST_POLICY && !nodeLabels.unknown && nodeLabels.entries().size === 0) {
    const message =
      "It does nothing, as an empty nodeSelector selects no node. " +
      'To fix it, give nodeSelector.matchLabels a label, such as kubernetes.io/os: "linux".';
    return [warning(spec.at("nodeSelector"), message)];
  }
  if (type === POD_POLICY && namespace === "kube-system") {
    const message = "It does nothing, as KubeArmor enforces no policy in kube-system. To fix it, remove the policy.";
    return [warning(body.at("metadata", "namespace"), message)];
  }
  const included = expressionsOf(spec).filter((expression) => is(expression, "namespace", "In"));
  const [first] = included;
  if (!first || included.some((expression) => expression.at("values").items().length > 0)) return [];
  return [warning(first, `It does nothing, as its ${pathName(first.path)} lists no namespace. To fix it, name one.`)];
}

export const selectsNothing = policyRule(
  {
    id: "policy-selects-nothing",
    severity: "warn",
    summary: "A KubeArmor policy's selector should be able to match something.",
    help: "What was thought to be blocked is not. Write labels as key=value, and select at least one namespace or node.",
    types: [POD_POLICY, CLUSTER_POLICY, HOST_POLICY],
  },
  (spec, policy) => [...expressionsOf(spec).flatMap(bareValues), ...noTarget(spec, policy)],
);

/** Why the agent passes over this expression, if it does. */
function whyIgnored(expression: Field, all: Field[]): string | undefined {
  const [key, operator] = [expression.at("key"), expression.at("operator")];
  if (!key.given || !operator.given) return "it lacks a key or an operator";
  if (key.raw === "namespace") {
    const outranked = operator.raw === "NotIn" && all.some((other) => is(other, "namespace", "In"));
    return outranked ? "an In on namespaces outranks every NotIn" : undefined;
  }
  return key.raw === "label" ? whyLabelsIgnored(expression, all) : undefined;
}

function whyLabelsIgnored(expression: Field, all: Field[]): string | undefined {
  const operator = expression.at("operator");
  const hasValues = (one: Field): boolean => one.at("values").items().length > 0;
  if (!hasValues(expression)) return "it has no values";
  const first = all.find((other) => other.at("key").raw === "label" && hasValues(other))?.at("operator");
  const differs = first?.given && !first.unknown && !operator.unknown && first.raw !== operator.raw;
  return differs ? "only the first of In and NotIn on labels counts" : undefined;
}

export const ignoredSelector = policyRule(
  {
    id: "policy-selector-ignored",
    severity: "warn",
    summary: "A KubeArmor policy's selector should have no part that the agent passes over.",
    help: "The policy reaches pods that were meant to be spared. Complete or remove it.",
    types: [POD_POLICY, CLUSTER_POLICY],
  },
  (spec) => {
    const all = expressionsOf(spec);
    return all.flatMap((expression) => {
      const cause = whyIgnored(expression, all);
      if (cause === undefined) return [];
      const message =
        `The agent ignores its ${pathName(expression.path)}, as ${cause}, so it may select more pods than it seems to. ` +
        "To fix it, complete or remove that expression.";
      return [warning(expression, message)];
    });
  },
);

export const noNamespace = policyRule(
  {
    id: "policy-no-namespace",
    severity: "warn",
    summary: "A KubeArmorPolicy should name its namespace.",
    help: "It lands in the default namespace, and protects no other. Set metadata.namespace.",
    types: [POD_POLICY],
  },
  (_, { body }) =>
    violationIf(
      !body.at("metadata", "namespace").raw,
      warning(
        body.at("metadata"),
        "It has no namespace, so it lands in the default one and does nothing for pods elsewhere. " +
          "To fix it, set metadata.namespace, or make it a KubeArmorClusterPolicy.",
      ),
    ),
);
