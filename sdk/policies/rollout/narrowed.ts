import type { PolicySpec } from "../../model/security-policy/flatten.ts";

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
