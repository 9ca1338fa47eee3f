/**
 * Upstream's controller adds a profile to a pod's Binding. Current API servers refuse such a Binding, and the pod then
 * stays Pending. Vendors backport that, so the server is asked, and its version is not.
 */
import { PROBE_CONTAINER, probePod, tryBinding } from "../injectors/admission-path.ts";
import { serverOf } from "../injectors/kubearmor/proof.ts";
import { findRefusedPod, isOurRefusal } from "../injectors/kubearmor/refused-binding.ts";
import { isSwitchedOff, readRegistration, seesBindings, switchWebhook } from "../injectors/registration.ts";
import type { Registration } from "../injectors/registration.ts";
import type { Cluster } from "../model/cluster.ts";
import { SERVER_ANNOTATION, WEBHOOK_CONFIGURATION } from "../model/installation.ts";
import { APPARMOR_ANNOTATION_PREFIX } from "../model/names.ts";
import { isOurs } from "./existing.ts";
import type { Log } from "./progress.ts";

/** Asks by a dry-run Binding, in the install's namespace, which no webhook of ours sees. Undefined if it cannot. */
export async function takesProfileBindings(cluster: Cluster, namespace: string): Promise<boolean | undefined> {
  const annotations = { [APPARMOR_ANNOTATION_PREFIX + PROBE_CONTAINER]: "localhost/kubearmor-probe" };
  const result = await tryBinding(cluster, probePod(namespace), "no-such-node", annotations);
  if (result.verdict === "taken") return true;
  return isOurRefusal(result.message) ? false : undefined;
}

/** The best that a preview can do, which may create no pod: what is registered, unless pods show it to be refused. */
export async function seemsToTakeProfileBindings(cluster: Cluster): Promise<boolean> {
  if (await hasRefusedPods(cluster)) return false;
  const registration = await readRegistration(cluster, WEBHOOK_CONFIGURATION);
  return !registration || seesBindings(registration);
}

async function hasRefusedPods(cluster: Cluster): Promise<boolean> {
  return (await findRefusedPod(cluster, isOurRefusal)) !== undefined;
}

/** Our registration, if it hands Bindings to upstream's controller. */
async function upstreamRegistration(cluster: Cluster): Promise<Registration | undefined> {
  const found = await readRegistration(cluster, WEBHOOK_CONFIGURATION);
  const applies = found && isOurs(found) && serverOf(found) === "upstream" && seesBindings(found);
  return applies && !isSwitchedOff(found) ? found : undefined;
}

/** It only reads. A registration that names no server was made without asking the API server. */
export async function mayStopScheduling(cluster: Cluster): Promise<boolean> {
  const registration = await upstreamRegistration(cluster);
  if (!registration) return false;
  return registration.metadata.annotations?.[SERVER_ANNOTATION] === undefined || hasRefusedPods(cluster);
}

/** Comes first in an update, so that pods do not wait for the agents to roll, nor for an image that may never come. */
export async function resumeScheduling(cluster: Cluster, namespace: string, log: Log): Promise<void> {
  if (!(await upstreamRegistration(cluster))) return;
  if ((await takesProfileBindings(cluster, namespace)) ?? !(await hasRefusedPods(cluster))) return;
  await switchWebhook(cluster, WEBHOOK_CONFIGURATION, "off");
  log.warn(
    "This API server refuses the Bindings of upstream's controller, so no new pod could be scheduled to an AppArmor " +
      "node. The webhook is switched off until this update has proved it. Meanwhile pods start unconfined.",
  );
}
