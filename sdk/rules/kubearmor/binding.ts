import { refusesAnnotatedBindings } from "../../model/binding-support.ts";
import type { Fix } from "../../model/finding.ts";
import { BUILT_IN, SERVER_ANNOTATION } from "../../model/installation.ts";
import type { Webhook } from "../admission/webhook.ts";
import { narrowRules } from "../fixes/edits.ts";
import { type Context, type Violation, violationIf } from "../rule.ts";
import { MUTATING, type Subject } from "../subject.ts";
import type { Truth } from "../truth.ts";
import { webhookRule } from "../webhooks/caught.ts";
import { anyPodRequest, isEverCalled } from "../webhooks/mutation.ts";
import { isInjector } from "./webhook.ts";

const REFUSING = "1.35.11, 1.36.7 and 1.37.3";

const serverOf = ({ body }: Subject): unknown => body.at("metadata", "annotations", SERVER_ANNOTATION).raw;

/** The built-in controller answers a refused Binding's next try without the annotation, so it strands no pod. */
export function annotatesBindings(webhook: Webhook, configuration: Subject): Truth {
  if (!webhook.mutating || !isInjector(webhook) || serverOf(configuration) === BUILT_IN) return false;
  return isEverCalled(webhook, anyPodRequest("CREATE", "pods/binding"));
}

function withoutBindings(webhook: Webhook): Fix | undefined {
  const wide = ["pods/*", "*/*", "*/binding"];
  if (webhook.rules.some(({ resources }) => wide.some((entry) => resources.includes(entry)))) return undefined;
  const patch = narrowRules(webhook, "resources", (resources) => resources.filter((entry) => entry !== "pods/binding"));
  return { description: "take pods/binding out of its rules", patch, automatic: false };
}

function verdict({ live }: Context): Pick<Violation, "severity"> & { standing: string } {
  const server = live?.bindings;
  if (!server) return { severity: "block", standing: `Kubernetes refuses that from ${REFUSING} on` };
  if (server.refusedPod)
    return { severity: "block", standing: `This cluster has refused that for the pod ${server.refusedPod}` };
  if (refusesAnnotatedBindings(server.version))
    return { severity: "block", standing: `This cluster, at ${server.version}, refuses that` };
  const standing = `This cluster, at ${server.version}, shows no sign of refusing that, but a backport or an upgrade to ${REFUSING} or later will`;
  return { severity: "warn", standing };
}

export const kubearmorBinding = {
  ...webhookRule(
    {
      id: "kubearmor-binding",
      severity: "block",
      needs: "object",
      summary: "Upstream KubeArmor's controller must not be registered for pod Bindings.",
      help:
        `It adds an AppArmor annotation to each Binding, which Kubernetes refuses from ${REFUSING} on, so no pod is ` +
        "scheduled to an AppArmor node. Use the KubeArmor component's built-in controller, or take pods/binding out of the rules.",
    },
    (webhook, context, configuration) => {
      const { severity, standing } = verdict(context);
      const message =
        `KubeArmor's controller gives a pod its AppArmor profile by annotating its Binding. ${standing}, even under ` +
        "failurePolicy: Ignore, and then pods bound for AppArmor nodes stay Pending. To fix it, install with the " +
        "KubeArmor component and its built-in controller; or take pods/binding out of its rules, after which " +
        "scheduled pods start unconfined.";
      const truth = annotatesBindings(webhook, configuration);
      return truth === false ? [] : violationIf(truth, { severity, message, fix: withoutBindings(webhook) });
    },
  ),
  types: [MUTATING],
};
