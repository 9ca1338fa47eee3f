import type { KubeObject } from "./kubernetes.ts";

/** Such as "1000650000/10000" or "1000650000-1000659999". */
const OPENSHIFT_USERS = "openshift.io/sa.scc.uid-range";

/** The user of a throwaway pod. OpenShift gives each namespace a range, and refuses a pod with a user outside it. */
export function podUserIn(namespace: KubeObject | undefined, otherwise = 65535): number {
  return parseInt(namespace?.metadata.annotations?.[OPENSHIFT_USERS] ?? "", 10) || otherwise;
}
