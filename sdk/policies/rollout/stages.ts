import { matchesGlob } from "../../model/glob.ts";
import type { PolicySpec } from "../../model/security-policy/flatten.ts";
import type { RolloutStage } from "../../model/security-policy/rollout.ts";

export interface PlannedStage {
  name: string;
  namespaces: string[];
  bake?: string;
}

/** Any share above zero picks at least one namespace. */
const DEFAULT_STAGES: RolloutStage[] = [
  { name: "canary", percent: Number.MIN_VALUE },
  { name: "half", percent: 50 },
];

export function allStages(stages = DEFAULT_STAGES): RolloutStage[] {
  return [...stages, { name: stages.some(({ name }) => name === "rest") ? "the rest" : "rest" }];
}

/** Divides namespaces, each given with its number of pods. What no stage picks comes last; empty stages are left out. */
export function planStages(sizes: ReadonlyMap<string, number>, stages?: RolloutStage[]): PlannedStage[] {
  const smallestFirst = [...sizes].sort(([a, aSize], [b, bSize]) => aSize - bSize || (a < b ? -1 : 1));
  let left = smallestFirst.map(([name]) => name);
  return allStages(stages).flatMap(({ name, namespaces: globs, percent = 100, bake }) => {
    const matching = left.filter((namespace) => globs?.some((glob) => matchesGlob(glob, namespace)) ?? true);
    const namespaces = matching.slice(0, Math.max(1, Math.ceil((matching.length * percent) / 100)));
    const picked = new Set(namespaces);
    left = left.filter((namespace) => !picked.has(namespace));
    return namespaces.length > 0 ? [{ name, namespaces, bake }] : [];
  });
}

type Expressions = NonNullable<NonNullable<PolicySpec["selector"]>["matchExpressions"]>;

/** No namespace can have this name. It keeps an `In` from being empty, and tells our selector from anyone else's. */
const NO_NAMESPACE = "pulumi-kubearmor.none";

/** A cluster policy's expressions, held to some namespaces, or with `"outside"` to all others. */
export function narrowed(expressions: Expressions, side: "inside" | "outside", namespaces: string[]): Expressions {
  const valuesOf = (wanted: string): string[][] =>
    expressions.flatMap(({ key, operator, values }) =>
      key === "namespace" && operator === wanted ? [values ?? []] : [],
    );
  const [included, excluded] = [valuesOf("In"), valuesOf("NotIn").flat()];
  const by = (operator: string, values: string[]): Expressions => [
    { key: "namespace", operator, values: [...values, NO_NAMESPACE] },
    ...expressions.filter(({ key }) => key !== "namespace"),
  ];
  if (included.length > 0) {
    const kept = included.flat().filter((name) => namespaces.includes(name) === (side === "inside"));
    return by("In", kept);
  }
  const inside = namespaces.filter((name) => !excluded.includes(name));
  return side === "inside" ? by("In", inside) : by("NotIn", [...excluded, ...namespaces]);
}
