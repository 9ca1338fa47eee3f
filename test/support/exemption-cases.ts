/** Pods as their controllers create them, and whether each is among the exempt. */
import type { ExemptWorkload } from "../../sdk/restart/injectors/pod-names.ts";

/** The API server cuts a generated name at 58 characters, so the pods of these two have names alike. */
export const TWINS = ["blue", "green"].map((colour) => `${"n".repeat(58)}-${colour}`);

const named = (kind: string | undefined, name: string): ExemptWorkload => ({ namespace: "shop", kind, name });

export const EXEMPT = [
  named("Deployment", TWINS[0]!),
  named("deployment", "api"),
  named("StatefulSet", "db"),
  named("CronJob", "backup"),
  named("Job", "migrate"),
  named("Rollout", "canary"),
  named("Pod", "cache-1"),
  named("Kafka", "broker"),
  named(undefined, "logs"),
];

export const manyWithLongNames = (count: number): ExemptWorkload[] =>
  Array.from({ length: count }, (_, index) =>
    named(index % 2 ? "Deployment" : undefined, `w${index}-`.padEnd(63, "x")),
  );

const ownedBy = (kind: string, name: string, rest: object = {}): any => ({
  generateName: `${name}-`,
  ownerReferences: [{ apiVersion: "apps/v1", kind, name, uid: "u", controller: true }],
  ...rest,
});

export const ofDeployment = (name: string): any =>
  ownedBy("ReplicaSet", `${name}-5d9c7b6f4`, { labels: { "pod-template-hash": "5d9c7b6f4" } });

export const CASES: [what: string, metadata: any, exempt: boolean][] = [
  ["a Deployment with a long name", ofDeployment(TWINS[0]!), true],
  ["one that shares its first 58 characters", ofDeployment(TWINS[1]!), false],
  ["a Deployment named with its kind in lower case", ofDeployment("api"), true],
  ["one whose name goes on", ofDeployment("api-gateway"), false],
  ["a DaemonSet whose pods' names could be that Deployment's", ownedBy("DaemonSet", "api-bcdfg"), false],
  ["a StatefulSet of that Deployment's name", ownedBy("StatefulSet", "api", { name: "api-0" }), false],
  ["a StatefulSet", ownedBy("StatefulSet", "db", { name: "db-0" }), true],
  ["one pod of a StatefulSet", ownedBy("StatefulSet", "cache", { name: "cache-1" }), true],
  ["its sibling", ownedBy("StatefulSet", "cache", { name: "cache-0" }), false],
  ["a CronJob", ownedBy("Job", "backup-29384756"), true],
  ["a Job whose name only begins like it", ownedBy("Job", "backup-2"), false],
  ["a Job", ownedBy("Job", "migrate"), true],
  ["an Argo Rollout", ownedBy("ReplicaSet", "canary-5d9c7b6f4"), true],
  ["an operator's own pod", ownedBy("PodSet", "other", { name: "broker-0" }), true],
  ["a DaemonSet named without a kind", ownedBy("DaemonSet", "logs"), true],
  ["a Deployment named without a kind", ofDeployment("logs"), true],
  ["a lone ReplicaSet whose name goes on", ownedBy("ReplicaSet", "logs-archive"), false],
  ["a bare pod named without a kind", { name: "logs" }, true],
  ["a bare pod with a generated name", { generateName: "other-" }, false],
];
