import { type Maybe, Unknown } from "../truth.ts";

/** Who makes a request. These are the names under which Kubernetes' own RBAC roles expect its components. */
export interface User {
  name: string;
  /** `name` is only how the name begins. The rest differs from node to node, or from add-on to add-on. */
  isPrefix?: true;
  groups: string[];
}

const user = (name: string, ...groups: string[]): User => ({ name, groups: [...groups, "system:authenticated"] });

const systemAccount = (name: string): User =>
  user(`system:serviceaccount:kube-system:${name}`, "system:serviceaccounts", "system:serviceaccounts:kube-system");

export const KUBELET: User = { ...user("system:node:", "system:nodes"), isPrefix: true };
export const JOINING_KUBELET: User = { ...user("system:bootstrap:", "system:bootstrappers"), isPrefix: true };
export const SCHEDULER = user("system:kube-scheduler");
export const CONTROLLER_MANAGER = user("system:kube-controller-manager");
export const REPLICA_SET_CONTROLLER = systemAccount("replicaset-controller");
export const DAEMON_SET_CONTROLLER = systemAccount("daemon-set-controller");
export const STATEFUL_SET_CONTROLLER = systemAccount("statefulset-controller");
export const ENDPOINT_SLICE_CONTROLLER = systemAccount("endpointslice-controller");
export const ENDPOINTS_CONTROLLER = systemAccount("endpoint-controller");
export const CERTIFICATE_CONTROLLER = systemAccount("certificate-controller");
/** Any service account of kube-system: a controller or an add-on. */
export const SYSTEM_ACCOUNT: User = { ...systemAccount(""), isPrefix: true };
/** An ordinary user, whom no match condition names. */
export const ORDINARY_USER = user("a-person");

/** The calls that, unlike `startsWith`, may look at any part of the name. */
const READS_WHOLE_NAME = [
  /username\b[^&|]*?\.\s*(?:contains|endsWith|indexOf|lastIndexOf|matches|size|split|substring)\s*\(/,
  /\bsize\s*\([^)]*username\b/,
];

/** The name as `expression` sees it. A prefix stands for all of its names, unless the expression tells them apart. */
export function usernameIn(expression: string, { name, isPrefix }: User): Maybe<string> {
  if (!isPrefix) return name;
  const namesOne = expression
    .split(name)
    .slice(1)
    .some((rest) => !/^["'](?!\s*\+)/.test(rest));
  const readsWhole = READS_WHOLE_NAME.some((pattern) => pattern.test(expression));
  return namesOne || readsWhole ? new Unknown("its name differs") : `${name}any`;
}

export function describeUser({ name, isPrefix }: User): string {
  return isPrefix ? `${name}*` : name;
}
