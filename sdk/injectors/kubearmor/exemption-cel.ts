/** Without a `kind`, the pods of a workload of any kind are meant. */
export interface ExemptWorkload {
  namespace: string;
  name: string;
  kind?: string;
}

/** Kubernetes draws random suffixes and template hashes from these, so that they never spell a word. */
const RANDOM = "[bcdfghjklmnpqrstvwxz2456789]";
const MAX_PREFIX = 58;

/** What a controller puts between its own name and the random suffix: `min` to `max` of `chars`, then a dash. */
interface Infix {
  chars: string;
  min: number;
  max: number;
}

const TEMPLATE_HASH: Infix = { chars: RANDOM, min: 5, max: 10 };
const SCHEDULED_MINUTE: Infix = { chars: "[0-9]", min: 8, max: 9 };
const COMPLETION_INDEX: Infix = { chars: "[0-9]", min: 1, max: 5 };

// A dot goes in a character class, which stays readable inside a CEL string.
const literal = (text: string): string =>
  text.replace(/[^A-Za-z0-9-]/g, (char) => (char === "." ? "[.]" : `\\${char}`));

/** Generated names, whose prefix the API server cuts at 58 characters before it adds five of its own. */
function generated(name: string, infix?: Infix): string {
  const head = `${name}-`.slice(0, MAX_PREFIX);
  const room = MAX_PREFIX - head.length;
  if (infix === undefined || room === 0) return `${literal(head)}${RANDOM}{5}`;
  const { chars, min, max } = infix;
  const whole = room > min ? [`${chars}{${min},${Math.min(max, room - 1)}}-`] : [];
  const cut = room <= max ? [`${chars}{${room}}`] : [];
  return `${literal(head)}(?:${[...whole, ...cut].join("|")})${RANDOM}{5}`;
}

const POD_NAMES: Record<string, (name: string) => string[]> = {
  deployment: (name) => [generated(name, TEMPLATE_HASH)],
  rollout: (name) => [generated(name, TEMPLATE_HASH)],
  statefulset: (name) => [`${literal(name)}-[0-9]+`],
  daemonset: (name) => [generated(name)],
  replicaset: (name) => [generated(name)],
  replicationcontroller: (name) => [generated(name)],
  job: (name) => [generated(name), generated(name, COMPLETION_INDEX)],
  cronjob: (name) => [generated(name, SCHEDULED_MINUTE)],
  pod: (name) => [literal(name)],
};

// Without indexed Jobs, by which "api" would also mean the DaemonSet "api-2".
const ANY_KIND = Object.entries(POD_NAMES).flatMap(([kind, namesOf]) => (kind === "job" ? [] : namesOf));

/** A regular expression, in the syntax that RE2 and JavaScript share, for `namespace/pod` of these workloads' pods. */
export function podNamePattern(workloads: readonly ExemptWorkload[]): string {
  const patterns = workloads.flatMap(({ namespace, name, kind = "" }) => {
    const known = Object.hasOwn(POD_NAMES, kind.toLowerCase()) ? POD_NAMES[kind.toLowerCase()] : undefined;
    const names = (known ? [known] : ANY_KIND).flatMap((namesOf) => namesOf(name));
    return names.map((pod) => `${literal(namespace)}/${pod}`);
  });
  return `^(?:${[...new Set(patterns)].sort().join("|")})$`;
}

// A pod that is being created may have only a generateName; this is a name that it could get.
const POD_NAME =
  `(has(object.metadata.name) && object.metadata.name != "" ? object.metadata.name : ` +
  `(size(object.metadata.generateName) > ${MAX_PREFIX} ? object.metadata.generateName.substring(0, ${MAX_PREFIX}) : ` +
  `object.metadata.generateName) + "xxxxx")`;

/**
 * One CEL match condition that is false for these workloads' pods and for their Bindings. It goes by name, because a
 * Binding carries nothing else of its pod.
 */
export function exemptionExpression(workloads: readonly ExemptWorkload[]): string {
  if (workloads.length === 0) return "true";
  return `!(request.namespace + "/" + ${POD_NAME}).matches(${JSON.stringify(podNamePattern(workloads))})`;
}
