/**
 * For a stack that still runs upstream's controller, which adds a profile to a pod's Binding. Current API servers refuse
 * such a Binding, and the pod then stays Pending. Vendors backport that, so the server is asked, and its version is not.
 */
import type { Cluster } from "../../model/cluster.ts";
import { WEBHOOK_CONFIGURATION, isBuiltIn } from "../../model/installation.ts";
import { APPARMOR_ANNOTATION_PREFIX } from "../../model/names.ts";
import { PROBE_CONTAINER, probePod, tryBinding } from "../../restart/injectors/admission-path.ts";
import { isSwitchedOff, readRegistration, seesBindings, switchWebhook } from "../../restart/injectors/registration.ts";
import { findRefusedPod, isOurRefusal } from "../../rules/kubearmor/refused-binding.ts";
import { isOurs } from "./existing.ts";
import type { Log } from "./progress.ts";

/** Asks by a dry-run Binding, in the install's namespace, which no webhook of ours sees. Undefined if it cannot. */
async function takesProfileBindings(cluster: Cluster, namespace: string): Promise<boolean | undefined> {
  const annotations = { [APPARMOR_ANNOTATION_PREFIX + PROBE_CONTAINER]: "localhost/kubearmor-probe" };
  const result = await tryBinding(cluster, probePod(namespace), "no-such-node", annotations);
  if (result.verdict === "taken") return true;
  return isOurRefusal(result.message) ? false : undefined;
}

/** Whether our registration hands Bindings to upstream's controller. */
export async function hasUpstreamRegistration(cluster: Cluster): Promise<boolean> {
  const found = await readRegistration(cluster, WEBHOOK_CONFIGURATION);
  return found !== undefined && isOurs(found) && !isBuiltIn(found) && seesBindings(found) && !isSwitchedOff(found);
}

/**
 * Switches off a webhook whose Bindings are refused. It comes first in an update, so that pods do not wait for the
 * agents to roll, nor for an image that may never come.
 */
export async function resumeScheduling(cluster: Cluster, namespace: string, log: Log): Promise<void> {
  if (!(await hasUpstreamRegistration(cluster))) return;
  if ((await takesProfileBindings(cluster, namespace)) ?? !(await findRefusedPod(cluster, isOurRefusal))) return;
  await switchWebhook(cluster, WEBHOOK_CONFIGURATION, "off");
  log.warn(
    "This API server refuses the Bindings of upstream's controller, so no new pod could be scheduled to an AppArmor " +
      "node. The webhook is switched off until this update has proved it. Meanwhile pods start unconfined.",
  );
}
