import type * as pulumi from "@pulumi/pulumi";
import { z } from "zod";
import { stagedRestartArgs } from "../../sdk/model/policy.ts";
import {
  Agent,
  Controller,
  HardeningBaseline,
  InjectionWebhook,
  KubeArmor,
  PolicySet,
  SecurityPolicy,
  StagedRestart,
  Webhook,
} from "../index.ts";
import { baselineArgs } from "../../sdk/policies/baseline.ts";
import { policySetArgs, securityPolicyArgs } from "../policies/args.ts";
import { agentArgs, agentRef } from "../settings/agent.ts";
import { controllerArgs, controllerRef } from "../settings/controller.ts";
import { injectionWebhookArgs } from "../settings/injection-webhook.ts";
import { webhookArgs } from "../settings/injection.ts";
import { kubeArmorArgs } from "../settings/kubearmor.ts";
import { reportSchema, waveSchema } from "./report-schema.ts";

export interface Served<Instance = pulumi.ComponentResource> {
  type: new (name: string, args: never, opts: pulumi.ComponentResourceOptions) => Instance;
  description: string;
  args: z.ZodType;
  outputs: Record<string, z.ZodType>;
}

/** Properties that hold live objects, which cannot cross to another language. */
type NodeOnly = "crds" | "fields";

/** Fails to compile unless `outputs` describes exactly the component's own properties. */
function serve<Instance extends pulumi.ComponentResource>(
  served: Served<Instance> & {
    outputs: Record<Exclude<keyof Instance, keyof pulumi.ComponentResource | NodeOnly>, z.ZodType>;
  },
): Served {
  return served;
}

const enforcers = z.record(z.string(), z.string()).describe("Each node's enforcer: apparmor, bpf, none or pending.");
const namespace = z.string().describe("Where it is installed.");

/** The components that the plugin serves, by the last part of their type token. */
export const COMPONENTS: Record<string, Served> = {
  KubeArmor: serve({
    type: KubeArmor,
    description: "Installs KubeArmor's agent, controller and webhook. With `restart`, also confines the running pods.",
    args: kubeArmorArgs,
    outputs: { report: reportSchema, wave: waveSchema, enforcers, namespace },
  }),
  Agent: serve({
    type: Agent,
    description: "KubeArmor's agent, on every node. The first part of `KubeArmor`.",
    args: agentArgs,
    outputs: { ref: agentRef.describe("For the `agent` of a `Controller`."), wave: waveSchema, enforcers, namespace },
  }),
  Controller: serve({
    type: Controller,
    description: "KubeArmor's controller, which serves the webhook. The second part of `KubeArmor`.",
    args: controllerArgs,
    outputs: { ref: controllerRef.describe("For the `controller` of a `Webhook`.") },
  }),
  Webhook: serve({
    type: Webhook,
    description: "Registers the webhook that confines new pods. The last part of `KubeArmor`.",
    args: webhookArgs,
    outputs: { configurationName: z.string().describe("The name of its MutatingWebhookConfiguration.") },
  }),
  InjectionWebhook: serve({
    type: InjectionWebhook,
    description:
      "Gives any vendor's injector a certificate and a registration that cannot lock a cluster, and proves it.",
    args: injectionWebhookArgs,
    outputs: {
      configurationName: z.string().describe("For the `injector.webhook` of a `StagedRestart`."),
      secretName: z
        .string()
        .describe("Its TLS Secret. Known only after the proof, so the injector must mount it by name."),
      certificateRevision: z.string().describe("Changes with each renewal of the certificate."),
    },
  }),
  StagedRestart: serve({
    type: StagedRestart,
    description: "Replaces running pods in stages, within their disruption budgets, until each one is current.",
    args: stagedRestartArgs,
    outputs: { report: reportSchema, wave: waveSchema },
  }),
  HardeningBaseline: serve({
    type: HardeningBaseline,
    description: "Cluster policies against what an intruder commonly does in a container. By default they only audit.",
    args: baselineArgs,
    outputs: { names: z.array(z.string()).describe("The names of its policies in the cluster."), wave: waveSchema },
  }),
  PolicySet: serve({
    type: PolicySet,
    description: "KubeArmor policies from YAML files, with one trial and one set of stages for all.",
    args: policySetArgs,
    outputs: { names: z.array(z.string()).describe("Its policies, as NAMESPACE/NAME or NAME."), wave: waveSchema },
  }),
  SecurityPolicy: serve({
    type: SecurityPolicy,
    description: "A KubeArmor policy, checked and tried before it is enforced.",
    args: securityPolicyArgs,
    outputs: { name: z.string().describe("The policy's name in the cluster."), wave: waveSchema },
  }),
};
