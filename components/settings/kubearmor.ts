import { z } from "zod";
import { connectionFields } from "../../sdk/model/cluster.ts";
import { checkRestart, restartFields } from "../../sdk/model/policy.ts";
import { namespaceName } from "../../sdk/model/selection-schemas.ts";
import { VERIFY_MODES } from "../../sdk/model/verification.ts";
import { agentFields, checkAgent, installFields, refuser } from "./agent.ts";
import { certificate, checkController, controllerFields } from "./controller.ts";
import { checkInjection, injectionFields, injectionWithDecision } from "./injection.ts";
import { monitoring } from "./monitoring.ts";
import { policyAuthors } from "./policy-authors.ts";

const restart = z
  .strictObject({
    ...restartFields,
    recordNamespace: namespaceName.optional().describe("Where the run record is kept; without it, the install's own."),
  })
  .superRefine(checkRestart);

export const kubeArmorArgs = z
  .strictObject({
    ...installFields,
    ...injectionFields,
    injection: injectionWithDecision,
    agent: z.strictObject(agentFields).prefault({}).describe("The agent, which runs on every node."),
    controller: z.strictObject(controllerFields).prefault({}).describe("The controller, which serves the webhook."),
    certificate,
    policyAuthors: policyAuthors
      .optional()
      .describe("Who may write policies in their own namespaces, with no `apparmor` rules. Without it, nobody new."),
    verify: z
      .enum(VERIFY_MODES)
      .default("warn")
      .describe("Proves on a throwaway pod that a policy blocks. If that cannot be tried, warn lets the update go on."),
    restart: restart.optional().describe("Confines running pods by a staged restart. Without it, no pod is touched."),
    monitoring: monitoring.optional().describe("Metrics, alerting rules and a dashboard. Without it, there are none."),
    kubeconfig: connectionFields.kubeconfig.describe(
      "For the restart, in place of the provider's: a path or contents.",
    ),
    context: connectionFields.context.describe("For the restart, in place of the provider's."),
  })
  .superRefine((settings, context) => {
    checkAgent({ ...settings, ...settings.agent }, refuser(context, "agent"), refuser(context));
    checkController({ ...settings.controller, agent: settings }, refuser(context, "controller"), refuser(context));
    checkInjection(settings, refuser(context));
  });
