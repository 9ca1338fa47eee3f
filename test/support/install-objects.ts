import { access } from "../../components/objects/access.ts";
import { configMap, daemonSet } from "../../components/objects/agent.ts";
import { scriptsConfigMap } from "../../components/objects/agent-scripts.ts";
import { metadata, namespace } from "../../components/objects/common.ts";
import {
  controllerBudget,
  controllerCode,
  controllerDeployment,
  controllerService,
} from "../../components/objects/controller.ts";
import { policyDefinition } from "../../components/objects/crds.ts";
import {
  guard,
  GUARD_NAMES,
  guardBinding,
  VISIBILITY_GUARD,
  visibilityGuard,
} from "../../components/objects/agent-guards.ts";
import { planPools } from "../../components/objects/pools.ts";
import { priorityClass } from "../../components/objects/priority.ts";
import { relayDeployment, relayService } from "../../components/objects/relay.ts";
import { webhookConfiguration } from "../../components/objects/webhook.ts";
import { hasLogTls } from "../../components/settings/agent.ts";
import { kubeArmorArgs } from "../../components/settings/kubearmor.ts";
import { parseInput } from "../../sdk/model/errors.ts";
import { LOG_TLS_SECRETS, policyKinds } from "../../sdk/model/installation.ts";

/** The objects that `KubeArmor` makes of these arguments, in order. The Secret `tls` is left out, and others are empty. */
export function installObjects(args: object = {}, nodes: any[] = [], caBundle = "Q0E="): any[] {
  const settings = parseInput(kubeArmorArgs, args, "KubeArmor");
  const agent = { ...settings, ...settings.agent };
  const choices = { mixedNodes: settings.injection.mixedNodes };
  const controller = { ...settings.controller, agent: settings, certificate: settings.certificate, ...choices };
  const accessOf = (part: any) => Object.values(access(part, settings.namespace));
  return [
    ...policyKinds.map((kind) => policyDefinition(kind, settings.version)),
    namespace(settings.namespace),
    ...GUARD_NAMES.flatMap((name) => [guard(name, agent), guardBinding(name)]),
    ...accessOf("agent"),
    scriptsConfigMap(settings.namespace),
    configMap(agent),
    ...(hasLogTls(agent) ? Object.values(LOG_TLS_SECRETS) : []).map((name) => ({
      apiVersion: "v1",
      kind: "Secret",
      metadata: metadata(name, settings.namespace),
    })),
    ...(["agent", "controller"] as const).filter((part) => !settings[part].priorityClassName).map(priorityClass),
    ...planPools(agent, nodes).map((pool) => daemonSet(agent, pool)),
    ...(settings.relay.enabled ? [...accessOf("relay"), relayDeployment(agent), relayService(agent)] : []),
    visibilityGuard(settings.namespace),
    guardBinding(VISIBILITY_GUARD),
    ...accessOf("controller"),
    controllerCode(controller),
    controllerDeployment(controller, "tls"),
    controllerService(controller),
    controllerBudget(controller),
    webhookConfiguration(settings, { ...choices, nodePools: settings.nodePools, caBundle }),
  ];
}
