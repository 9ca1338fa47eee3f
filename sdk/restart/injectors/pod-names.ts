/** The names that a workload's pods can have, for where nothing else of a pod is known. */

/** Without a `kind`, the pods of a workload of any kind are meant. */
export interface ExemptWorkload {
  namespace: string;
  name: string;
  kind?: string;
}

/** Kubernetes draws random suffixes and template hashes from these, so that they never spell a word. */
export const RANDOM = "[bcdfghjklmnpqrstvwxz2456789]";
export const MAX_PREFIX = 58;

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

/** Some text, and a pattern for what follows it. */
type Form = [head: string, tail: string];

/** Generated names, whose prefix the API server cuts at 58 characters before it adds five of its own. */
function generated(name: string, infix?: Infix): Form {
  const head = `${name}-`.slice(0, MAX_PREFIX);
  const room = MAX_PREFIX - head.length;
  if (infix === undefined || room === 0) return [head, `${RANDOM}{5}`];
  const { chars, min, max } = infix;
  const whole = room > min ? [`${chars}{${min},${Math.min(max, room - 1)}}-`] : [];
  const cut = room <= max ? [`${chars}{${room}}`] : [];
  return [head, `${anyOf([...whole, ...cut])}${RANDOM}{5}`];
}

const POD_NAMES = {
  Deployment: (name) => [generated(name, TEMPLATE_HASH)],
  Rollout: (name) => [generated(name, TEMPLATE_HASH)],
  StatefulSet: (name) => [[`${name}-`, "[0-9]+"]],
  DaemonSet: (name) => [generated(name)],
  ReplicaSet: (name) => [generated(name)],
  ReplicationController: (name) => [generated(name)],
  Job: (name) => [generated(name), generated(name, COMPLETION_INDEX)],
  CronJob: (name) => [generated(name, SCHEDULED_MINUTE)],
  Pod: (name) => [[name, ""]],
} satisfies Record<string, (name: string) => Form[]>;

type Kind = keyof typeof POD_NAMES;
const KINDS = Object.keys(POD_NAMES) as Kind[];
// Job is left out: an indexed Job "api" names its pods as the DaemonSet "api-2" does, which would be exempted too.
const ANY_KIND = KINDS.filter((kind) => kind !== "Job");

/** As Kubernetes spells it; undefined for a kind whose pods could be made in any way. */
export const knownKind = (kind = ""): Kind | undefined =>
  KINDS.find((known) => known.toLowerCase() === kind.toLowerCase());

const anyOf = (patterns: string[]): string => `(?:${[...new Set(patterns)].sort().join("|")})`;

/** A regular expression, in the syntax that RE2 and JavaScript share, for `namespace/pod` of these workloads' pods. */
export function podNamePattern(workloads: readonly ExemptWorkload[]): string {
  const forms = workloads.flatMap(({ namespace, name, kind }) => {
    const known = knownKind(kind);
    const names = (known ? [known] : ANY_KIND).flatMap((each): Form[] => POD_NAMES[each](name));
    return names.map(([head, tail]) => ({ head: `${literal(namespace)}/${literal(head)}`, tail }));
  });
  // The API server charges a match by the pattern's length, so nothing is written twice that need not be.
  const heads = [...Map.groupBy(forms, ({ head }) => head)].map(([head, same]) => ({
    head,
    tails: anyOf(same.map(({ tail }) => tail)),
  }));
  const alternatives = [...Map.groupBy(heads, ({ tails }) => tails)].map(
    ([tails, same]) => anyOf(same.map(({ head }) => head)) + tails,
  );
  return `^${anyOf(alternatives)}$`;
}
