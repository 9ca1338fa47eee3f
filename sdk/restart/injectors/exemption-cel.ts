/** Match conditions that keep the webhook from being called for some workloads' pods. */
import { type ExemptWorkload, knownKind, MAX_PREFIX, podNamePattern, RANDOM } from "./pod-names.ts";

export type { ExemptWorkload };

export interface MatchCondition {
  name: string;
  expression: string;
}

/** The API server takes 64 conditions of 100,000 characters each, and limits what each one, and all together, may cost. */
const LONGEST_EXPRESSION = 90_000;
const MOST_IN_A_CONDITION = 500;

/** A generated name has at most 63 characters. A StatefulSet adds a dash and up to ten digits to its own. */
const longestPodName = ({ name }: ExemptWorkload): number => Math.max(63, name.length + 11);

// A pod that is being created may have only a generateName; this is a name that it could get.
const POD_NAME =
  `(has(object.metadata.name) && object.metadata.name != "" ? string(object.metadata.name) : ` +
  `(size(object.metadata.generateName) > ${MAX_PREFIX} ? object.metadata.generateName.substring(0, ${MAX_PREFIX}) : ` +
  `string(object.metadata.generateName)) + "xxxxx")`;

const OWNERS = "object.metadata.ownerReferences";
const IS_CONTROLLER =
  "has(o.controller) && o.controller && " +
  'o.kind in ["ReplicaSet", "StatefulSet", "DaemonSet", "Job", "ReplicationController"]';

/** The kind of the workload that made the owner `o`, or "". That workload's name is the owner's, up to its last dash. */
const PARENT_KIND =
  `(o.kind == "ReplicaSet" && has(object.metadata.labels) && "pod-template-hash" in object.metadata.labels ` +
  `? "Deployment" : o.kind == "ReplicaSet" && o.name.matches("-${RANDOM}{5,10}$") ? "Rollout" ` +
  `: o.kind == "Job" && o.name.matches("-[0-9]{8,9}$") ? "CronJob" : "")`;

/**
 * The kinds and names by which an exemption can name a pod with the owner `o`: the owner, the pod, or the owner's
 * maker.
 */
const ALIASES =
  `[[string(o.kind), string(o.name)], ["Pod", ${POD_NAME}], ` +
  `[${PARENT_KIND}, o.name.contains("-") ? o.name.substring(0, o.name.lastIndexOf("-")) : ""]]`;

/**
 * A pod of a built-in controller is known exactly, by its owner. Any other goes by its name, and so does a Binding,
 * which carries nothing else of its pod.
 */
function expressionFor(workloads: readonly ExemptWorkload[]): string {
  const keys = workloads.map(({ namespace, kind, name }) => `${namespace}/${knownKind(kind) ?? "*"}/${name}`);
  const listed = `(request.namespace + "/" + kind + "/" + w[1]) in ${JSON.stringify(keys)}`;
  const byOwner = `${ALIASES}.exists(w, w[0] != "" && [w[0], "*"].exists(kind, ${listed}))`;
  // A match costs the text's length times the pattern's. A pod with a very long name could otherwise take the
  // conditions over their cost limit, and a webhook that fails open is then not called.
  const byName =
    `size(${POD_NAME}) <= ${Math.max(...workloads.map(longestPodName))} && ` +
    `(request.namespace + "/" + ${POD_NAME}).matches(${JSON.stringify(podNamePattern(workloads))})`;
  return (
    `!(has(${OWNERS}) && ${OWNERS}.exists(o, ${IS_CONTROLLER}) ` +
    `? ${OWNERS}.exists(o, ${IS_CONTROLLER} && ${byOwner}) : ${byName})`
  );
}

function expressionsFor(workloads: readonly ExemptWorkload[]): string[] {
  if (workloads.length === 0) return [];
  const expression = workloads.length <= MOST_IN_A_CONDITION ? expressionFor(workloads) : undefined;
  if (expression && (expression.length <= LONGEST_EXPRESSION || workloads.length === 1)) return [expression];
  const half = Math.ceil(workloads.length / 2);
  return [...expressionsFor(workloads.slice(0, half)), ...expressionsFor(workloads.slice(half))];
}

/** As many conditions as it takes, named `name`, `name-2` and so on. One is false for each of these workloads' pods. */
export function exemptionConditions(name: string, workloads: readonly ExemptWorkload[]): MatchCondition[] {
  return expressionsFor(workloads).map((expression, index) => ({
    name: index === 0 ? name : `${name}-${index + 1}`,
    expression,
  }));
}
