/** A container with no readiness probe is Ready once it starts, which may be long before it listens. */
import { milliseconds } from "../../model/duration.ts";
import type { Container, PodTemplate, Service } from "../../model/kubernetes.ts";
import type { Situation } from "./candidate.ts";
import { runningContainers } from "../../fleet/pod.ts";
import { specOf, type Workload } from "../../fleet/workload.ts";

const SOAKS_IN_A_WARM_UP = 4;

/** A plan asks several times about each workload. One that is looked at afresh is a new object. */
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

/** Whether a Service sends to a container of its pods that has no readiness probe. Where Services are unread, one may. */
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

/** A container need not declare its ports, so one that nobody declares may be that of any container which declares none. */
function targetsOf({ spec }: Service, containers: Container[]): Container[] {
  const silent = containers.filter(({ ports }) => !ports?.length);
  if (!spec?.ports?.length) return containers;
  return spec.ports.flatMap(({ port, targetPort = port }) => {
    const declared = containers.find(({ ports }) =>
      ports?.some(({ name, containerPort }) => targetPort === name || targetPort === containerPort),
    );
    return declared ?? (silent.length > 0 ? silent : containers);
  });
}
