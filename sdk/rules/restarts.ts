import { milliseconds } from "../model/duration.ts";
import { pathName } from "../model/errors.ts";
import { matchesGlob } from "../model/glob.ts";
import { SYSTEM_NAMESPACES } from "../model/names.ts";
import { restartFields } from "../model/policy.ts";
import { providerOf } from "../model/provider-namespaces.ts";
import { type Field } from "./field.ts";
import { listed, type Rule, type Settings, type Violation, violationIf } from "./rule.ts";
import { STAGED_RESTART } from "./subject.ts";
import { and, every, isKnown, not, some, type Truth, when } from "./truth.ts";

function restartRule(
  rule: Omit<Rule, "types" | "needs" | "check">,
  check: (policy: Field, settings: Settings) => Violation[],
): Rule {
  return {
    ...rule,
    needs: "object",
    types: [STAGED_RESTART],
    check: ({ body }, { settings }) => check(body.at("policy"), settings),
  };
}

const systemNamespaces = restartRule(
  {
    id: "restart-system-namespaces",
    severity: "block",
    summary: "A staged restart must not reach the system namespaces.",
    help: "A network or DNS pod that does not return takes everything with it. Take the name out.",
  },
  (policy) => {
    // A glob never reaches a system namespace: only its exact name does.
    const reaches = (namespace: string): Truth =>
      and(
        some(policy.at("namespaces").texts(), (name) => name === namespace),
        not(some(policy.at("excludeNamespaces").texts(), (glob) => matchesGlob(glob, namespace))),
      );
    const named = SYSTEM_NAMESPACES.filter((namespace) => reaches(namespace) === true);
    const { path } = policy.at("namespaces");
    const providers = policy
      .at("namespaces")
      .texts()
      .filter(isKnown)
      .filter((name) => !name.includes("*") && providerOf({ name }) && reaches(name) === true);
    const ofProvider = violationIf(providers.length > 0, {
      severity: "warn",
      path,
      message:
        `It restarts pods in ${listed(providers)}, which the cluster's provider runs, and which you may be unable to ` +
        "repair. To fix it, take that name out of namespaces.",
    });
    const ofSystem = violationIf(some(SYSTEM_NAMESPACES, reaches), {
      severity: "block",
      path,
      message:
        `It restarts pods in ${listed(named) || "a system namespace"}. A network or DNS pod that does not come back ` +
        "takes every workload with it, and the rollback too. To fix it, take that name out of namespaces.",
    });
    return [...ofSystem, ...ofProvider];
  },
);

const isWildcard = (glob: string): boolean => /^\*+$/.test(glob);

const downtimeEverywhere = restartRule(
  {
    id: "restart-downtime-everywhere",
    severity: "block",
    summary: "A staged restart must not allow downtime for every workload in the cluster.",
    help: "Every single-replica workload may be taken down. Name workloads or namespaces.",
  },
  (policy) => {
    const blanket = (key: string): Truth =>
      some(policy.at(key).texts(), (glob) => {
        const parts = glob.split("/");
        return isWildcard(parts[0] ?? "") && isWildcard(parts.at(-1) ?? "");
      });
    const selectsAll = (selector: Field): Truth =>
      selector.unknown ??
      (selector.at("matchLabels").entries().size === 0 && selector.at("matchExpressions").items().length === 0);
    const everywhere = and(
      !policy.at("namespaces").given || some(policy.at("namespaces").texts(), isWildcard),
      every([policy.at("namespaceSelector"), policy.at("selector")], selectsAll),
    );
    return ["allowDowntime", "stopFirst"].flatMap((key) =>
      violationIf(and(blanket(key), everywhere), {
        severity: "block",
        path: policy.at(key).path,
        message:
          `Its ${key} names every workload in every namespace, so each one with a single replica may be taken ` +
          'down, now and in later runs. To fix it, name workloads or namespaces, such as "staging/*".',
      }),
    );
  },
);

function soaks(policy: Field): Field[] {
  const staged = policy
    .at("stages")
    .items()
    .map((stage) => stage.at("soak"));
  return [policy.at("soak"), ...staged.filter((soak) => soak.given)];
}

const nameOf = ({ path }: Field): string => pathName(path.slice(1));

const unguarded = restartRule(
  {
    id: "restart-unguarded",
    severity: "warn",
    summary: "A staged restart should keep its soak and its preflight.",
    help: "A bad pod is noticed only after real workloads have lost theirs. Keep the defaults.",
  },
  (policy) => [
    ...soaks(policy).flatMap((soak) => {
      const text = soak.knownText();
      return violationIf(text !== undefined && milliseconds(text) === 0, {
        severity: "warn",
        path: soak.path,
        message:
          `Its ${nameOf(soak)} is zero, so a pod that crashes just after turning Ready is noticed only once its ` +
          'siblings are gone. To fix it, give it a duration, such as "30s".',
      });
    }),
    ...violationIf(policy.at("preflight").raw === false, {
      severity: "warn",
      path: policy.at("preflight").path,
      message:
        "Its preflight is off, so the first sign that an injected pod cannot start is a real workload losing a pod. " +
        "To fix it, remove preflight: false.",
    }),
  ],
);

/** Holds one setting of a policy, or its default, to a limit. `within` gets the value as text. */
function limited(
  field: Field,
  fallback: string | number,
  bound: string,
  within: (value: string) => boolean,
): Violation[] {
  const value = field.text() ?? String(fallback);
  const shown = isKnown(value) ? ` is ${value}${field.given ? "" : " by default"}, which` : "";
  return violationIf(not(when(value, within)), {
    severity: "block",
    path: field.path,
    message: `Its ${nameOf(field)}${shown} is past this organisation's limit. To fix it, set it to ${bound}.`,
  });
}

function concurrency(policy: Field, key: "workloads" | "pods", most?: number, percent?: number): Violation[] {
  if (most === undefined && percent === undefined) return [];
  const stages = policy.at("stages").items();
  const staged = stages.map((stage) => stage.at("concurrency", key));
  const ramps = key === "workloads" ? [policy, ...stages].map((holder) => holder.at("concurrency", "rampTo")) : [];
  const count = most === undefined ? "a number" : `a number up to ${most}`;
  const bound = percent === undefined ? count : `${count}, or a percentage up to ${percent}%`;
  // A percentage grows with the fleet, so it is within no fixed number.
  const within = (value: string): boolean =>
    value.endsWith("%") ? Number.parseInt(value) <= (percent ?? 0) : Number(value) <= (most ?? Infinity);
  const fallback = restartFields.concurrency.parse(undefined)[key];
  return [policy.at("concurrency", key), ...[...staged, ...ramps].filter((field) => field.given)].flatMap((field) =>
    limited(field, fallback, bound, within),
  );
}

function atLeast(fields: Field[], key: "soak" | "delay", least: string | undefined): Violation[] {
  if (least === undefined) return [];
  const within = (value: string): boolean => milliseconds(value) >= milliseconds(least);
  return fields.flatMap((field) => limited(field, restartFields[key].parse(undefined), `${least} or more`, within));
}

function failures(policy: Field, most: number | undefined): Violation[] {
  if (most === undefined) return [];
  const fallback = restartFields.maxFailures.parse(undefined);
  return limited(policy.at("maxFailures"), fallback, `${most} or less`, (value) => Number(value) <= most);
}

const pace = restartRule(
  {
    id: "restart-pace",
    severity: "block",
    summary: "A staged restart must keep to the pace that the organisation has set.",
    help: "More of the fleet is at risk at once than was agreed. Keep to the limit that the finding gives.",
    settings: ["maxWorkloads", "maxPods", "maxPercent", "maxFailures", "minSoak", "minDelay"],
  },
  (policy, limits) => [
    ...concurrency(policy, "workloads", limits.maxWorkloads, limits.maxPercent),
    ...concurrency(policy, "pods", limits.maxPods, limits.maxPercent),
    ...atLeast(soaks(policy), "soak", limits.minSoak),
    ...atLeast([policy.at("delay")], "delay", limits.minDelay),
    ...failures(policy, limits.maxFailures),
  ],
);

export const RESTART_RULES: readonly Rule[] = [systemNamespaces, downtimeEverywhere, unguarded, pace];
