import type { Fix } from "../model/finding.ts";
import { ConditionError, evaluateCondition } from "./admission/conditions.ts";
import { matchesConditions } from "./admission/match.ts";
import { lacksNamespace, lacksParameter, unservedKind } from "./admission/parameters.ts";
import { bind, type BoundPolicy, policyOf, selectsRequest } from "./admission/policy.ts";
import { describeRequest, type Request, targetOf } from "./admission/request.ts";
import { Field } from "./field.ts";
import { excludeRequests, setField } from "./fixes/edits.ts";
import { append, applyPatch, set } from "./fixes/patch.ts";
import { type Context, listed, type Rule, type Violation, violationIf } from "./rule.ts";
import { POLICY_BINDINGS, type Subject } from "./subject.ts";
import { and, isKnown, not, preferCertain, type Truth, when } from "./truth.ts";
import { type Probe, recoveryProbes } from "./webhooks/critical-requests.ts";

/** One reason for which a policy may refuse a request that it selects. */
interface Cause {
  truth: Truth;
  /** A clause that follows "because" in the message. */
  reason: string;
  missingParameter?: true;
}

type Refusal = Probe & Cause;

function parameterName({ paramKind, paramRef }: BoundPolicy): string {
  const name = [paramRef.at("namespace").knownText(), paramRef.at("name").knownText() ?? "(by selector)"].filter(
    Boolean,
  );
  return `${paramKind.at("kind").knownText() ?? "object"} ${name.join("/")}`;
}

function probesFor({ matches, conditions, validations }: BoundPolicy, context: Context): Probe[] {
  const objectSelector = matches.flatMap((match) => match.objectSelector);
  return recoveryProbes(context, { objectSelector, conditions: [...conditions, ...validations] });
}

function expressionCauses(policy: BoundPolicy, request: Request): Cause[] {
  const applies = matchesConditions(policy, request);
  if (applies instanceof ConditionError) {
    return [
      { truth: true, reason: `its match condition "${applies.condition}" ends in an error (${applies.problem})` },
    ];
  }
  return policy.validations.flatMap((validation): Cause[] => {
    const result = evaluateCondition(validation, request);
    if (result instanceof ConditionError) {
      return [
        {
          truth: and(applies, policy.failsClosed),
          reason: `its ${validation.name} ends in an error (${result.problem})`,
        },
      ];
    }
    return result === false ? [{ truth: applies, reason: `its ${validation.name} is false` }] : [];
  });
}

function causes(policy: BoundPolicy, request: Request, context: Context): Cause[] {
  if (lacksNamespace(policy, request, context)) {
    return [
      { truth: policy.failsClosed, reason: "its paramRef names no namespace, and a cluster-scoped object has none" },
    ];
  }
  const missing = lacksParameter(policy, request, context);
  const denied = when(
    policy.paramRef.at("parameterNotFoundAction").oneOf("Allow", "Deny"),
    (action) => action === "Deny",
  );
  const absence = context.live ? "does not exist" : "is not among these objects";
  const reason = `its parameter, ${parameterName(policy)}, ${absence}, and parameterNotFoundAction is Deny`;
  return [
    // A missing parameter refuses before any condition is evaluated, and even if validationActions only warn.
    { truth: and(missing, denied, policy.failsClosed), reason, missingParameter: true },
    ...expressionCauses(policy, request).map((cause) => ({
      ...cause,
      truth: and(not(missing), policy.denies, cause.truth),
    })),
  ];
}

/** The recovery requests that are certainly refused or, if there are none, those that may be. */
function refusals(policy: BoundPolicy, context: Context, causesOf: (request: Request) => Cause[]): Refusal[] {
  const all = probesFor(policy, context).flatMap((probe) => {
    const selected = selectsRequest(policy, probe.request);
    if (selected === false) return [];
    return causesOf(probe.request)
      .map((cause) => ({ ...probe, ...cause, truth: and(selected, cause.truth) }))
      .filter(({ truth }) => truth !== false);
  });
  return preferCertain(all);
}

function excludeResources(match: Field, requests: Request[]): Omit<Fix, "automatic"> {
  const rules = [...Map.groupBy(requests, ({ group }) => group)].map(([group, ofGroup]) => ({
    apiGroups: [group],
    apiVersions: ["*"],
    operations: [...new Set(ofGroup.map(({ operation }) => operation))],
    resources: [...new Set(ofGroup.map(targetOf))],
  }));
  const description = `list ${listed(requests.map(({ resource }) => resource))} in excludeResourceRules`;
  return { description, patch: append(match, ["excludeResourceRules"], rules) };
}

function excludeFrom({ id, body }: Subject, refused: Refusal[]): Fix | undefined {
  const existing = body.at("spec", "matchResources");
  // If the binding has no matchResources, the edits are made in an empty one, which is then added whole.
  const match = existing.given ? existing : new Field(id, {});
  const requests = refused.map(({ request }) => request);
  const change = excludeRequests(match, requests, (clusterScoped) => excludeResources(match, clusterScoped));
  if (!change) return undefined;
  return {
    ...change,
    patch: existing.given ? change.patch : [set(existing, applyPatch({}, change.patch))],
    automatic: false,
  };
}

interface Remedy {
  advice: string;
  fix?: Fix;
}

function remedyFor({ paramRef }: BoundPolicy, binding: Subject, refused: Refusal[]): Remedy {
  const exclusion = refused[0]?.truth === true ? excludeFrom(binding, refused) : undefined;
  const exclude = `in matchResources, ${exclusion?.description ?? "exclude those requests"}`;
  if (!refused.every((cause) => cause.missingParameter))
    return { advice: `mend the policy; or ${exclude}`, fix: exclusion };
  const allow = setField(paramRef, "parameterNotFoundAction", "Allow", false);
  return { advice: `create the parameter first; or ${allow.description}; or ${exclude}`, fix: allow };
}

function report({ name }: BoundPolicy, refused: Refusal[], { advice, fix }: Remedy): Violation[] {
  const [first] = refused;
  if (!first) return [];
  const others = listed(refused.map(({ request }) => request.resource).filter((it) => it !== first.request.resource));
  const message =
    `It binds the policy ${name}, which refuses ${describeRequest(first.request)}` +
    `${others && `, and also ${others},`} because ${first.reason}. So ${first.harm}. To fix it, ${advice}.`;
  return violationIf(first.truth, { severity: "block", message, path: ["spec"], fix });
}

/** The first recovery request that the binding selects, and on which what its policy does cannot be worked out here. */
export function undecidedRequest(policy: BoundPolicy, context: Context): Request | undefined {
  if (policy.denies === false) return undefined;
  return probesFor(policy, context).find(({ request }) => {
    if (selectsRequest(policy, request) === false || matchesConditions(policy, request) === false) return false;
    if (lacksParameter(policy, request, context) === true) return false;
    return (
      policy.mutating || !policy.validations.every((validation) => isKnown(evaluateCondition(validation, request)))
    );
  })?.request;
}

export const admissionPolicyLockout: Rule = {
  id: "admission-policy-lockout",
  severity: "block",
  needs: "stack",
  summary: "An admission policy must not refuse the requests by which a cluster recovers.",
  help:
    "A policy whose parameter is missing, or whose expression is false or an error for a system request, refuses it " +
    "at once, with no backend involved. Create the parameter, or exclude those requests in the binding.",
  types: POLICY_BINDINGS,
  settings: ["criticalNamespaces"],
  check(binding, context) {
    const subject = policyOf(binding, context.inventory);
    if (!subject) return [];
    const policy = bind(subject, binding);
    const unserved = unservedKind(policy, context);
    if (!unserved) {
      const refused = refusals(policy, context, (request) => causes(policy, request, context));
      return report(policy, refused, remedyFor(policy, binding, refused));
    }
    // The API server finds this fault before it looks at the binding, so no exclusion there helps.
    const reason = `the cluster does not serve its parameter's kind, ${unserved.kind} in ${unserved.apiVersion}`;
    const refused = refusals({ ...policy, matches: policy.matches.slice(0, 1) }, context, () => [
      { truth: policy.failsClosed, reason },
    ]);
    return report(policy, refused, {
      advice: "install that kind's CustomResourceDefinition and the parameter, or delete this binding",
    });
  },
};
