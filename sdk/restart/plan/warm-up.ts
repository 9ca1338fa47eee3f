/** A container with no readiness probe is Ready once it starts, which may be long before it listens. */
import { runningContainers } from "../../fleet/pod.ts";
import { specOf, type Workload } from "../../fleet/workload.ts";
import { milliseconds } from "../../model/duration.ts";
import type { Container, PodTemplate, Service } from "../../model/kubernetes.ts";
import type { Situation } from "./candidate.ts";

const SOAKS_IN_A_WARM_UP = 4;

/** A cache, as a plan asks several times about each workload. A changed workload is a new object. */
const answers = new WeakMap<Workload, boolean>();

/** For how many milliseconds each new pod must have been Ready before it is taken to serve. */
export function warmUpOf(
  { fleet, policy }: Pick<Situation, "fleet" | "policy">,
  workload: Workload,
  soak: number,
): number {
  if (!answers.has(workload)) answers.set(workload, servesUnprobed(fleet, workload));
  if (!answers.get(workload)) return 0;
  return policy.warmUp === undefined ? SOAKS_IN_A_WARM_UP * soak : milliseconds(policy.warmUp);
}

/** Whether a Service sends to a container with no readiness probe. If Services may not be read, that is assumed. */
function servesUnprobed(fleet: Situation["fleet"], workload: Workload): boolean {
  const containers = runningContainers(specOf(workload));
  if (containers.every(isProbed)) return false;
  if (fleet.servicesUnread) return true;
  const { namespace, template, pods } = workload;
  const reachesUnprobed = (selected: readonly PodTemplate[]): boolean =>
    fleet.servicesOver(namespace, selected).some((service) => !targetsOf(service, containers).every(isProbed));
  // A Service may go by a label that only some pods have, such as a database's primary.
  return (template !== undefined && reachesUnprobed([template])) || reachesUnprobed(pods);
}

const isProbed = ({ readinessProbe }: Container): boolean => readinessProbe !== undefined;

/** The containers that a Service may send to. A port that no container declares may belong to any that declares none. */
function targetsOf({ spec }: Service, containers: Container[]): Container[] {
  const portless = containers.filter(({ ports }) => !ports?.length);
  if (!spec?.ports?.length) return containers;
  return spec.ports.flatMap(({ port, targetPort = port }) => {
    const declared = containers.find(({ ports }) =>
      ports?.some(({ name, containerPort }) => targetPort === name || targetPort === containerPort),
    );
    return declared ?? (portless.length > 0 ? portless : containers);
  });
}
