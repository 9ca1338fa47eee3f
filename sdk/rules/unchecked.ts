import { webhooksOf } from "./admission/webhook.ts";
import { chartOf } from "./kubearmor/parts.ts";
import type { Rule, Violation } from "./rule.ts";
import { HELM_RELEASE, MUTATING, type Subject, VALIDATING } from "./subject.ts";

const AUDIT = "run `pulumi-kubearmor audit` against the cluster";
const DECIDING = ["failurePolicy", "timeoutSeconds", "namespaceSelector", "objectSelector", "matchConditions"];

function checkRelease(release: Subject): Violation[] {
  const what = chartOf(release) ? "Only its values were judged: the objects of" : "The objects of";
  const message =
    `${what} this Helm release are unchecked, because Pulumi does not show them. Install it with helm.sh/v4:Chart, ` +
    `pipe \`helm template\` into \`pulumi-kubearmor audit -\`, or ${AUDIT}.`;
  return [{ severity: "note", message }];
}

function checkConfiguration(configuration: Subject): Violation[] {
  const entries = configuration.body.at("webhooks").items();
  const unresolved = entries.flatMap(({ unknown, path }): Violation[] => {
    const message = `A webhook is unchecked, as ${unknown?.fact}. An update checks it once it is known.`;
    return unknown ? [{ severity: "warn", message, path }] : [];
  });
  const patched = webhooksOf(configuration)
    .filter(({ rules, field }) => configuration.partial && !rules.length && DECIDING.some((key) => field.at(key).given))
    .map(({ name, field }): Violation => {
      const message = `This patch is unchecked: it changes how a webhook behaves, but does not show its rules. Afterwards, ${AUDIT}.`;
      return { severity: "warn", message, webhook: name, path: field.path };
    });
  return [...unresolved, ...patched];
}

export const unchecked: Rule = {
  id: "unchecked",
  severity: "warn",
  needs: "object",
  summary: "What could not be checked is said, and never passed in silence.",
  types: [MUTATING, VALIDATING, HELM_RELEASE],
  check: (subject) => (subject.type === HELM_RELEASE ? checkRelease(subject) : checkConfiguration(subject)),
};
