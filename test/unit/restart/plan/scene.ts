/** A fleet written out pod by pod, for the questions that turn on which pod is on which node. */
import { restartPolicy } from "../../../../sdk/model/policy.ts";
import { assess } from "../../../../sdk/restart/plan/assess.ts";
import { Fleet } from "../../../../sdk/fleet/fleet.ts";
import { slimPod } from "../../../../sdk/fleet/slim.ts";
import { findWorkload } from "../../../../sdk/fleet/workload.ts";

export const NOW = Date.parse("2026-06-01T12:00:00Z");
export const minutesAgo = (minutes: number) => new Date(NOW - minutes * 60_000).toISOString();

const READY = { type: "Ready", status: "True" };

interface Shape {
  kind?: string;
  cpu?: string;
  /** Laid over the template's spec, and over the pods' too. */
  spec?: object;
  /** Laid over the pods' spec alone, as admission would. */
  admitted?: object;
  metadata?: object;
  status?: object;
}

export class Scene {
  readonly fleet = new Fleet();
  readonly admissions = new Map();

  /** Nodes by name, each with its CPUs. */
  constructor(nodes: Record<string, string>) {
    for (const [name, cpu] of Object.entries(nodes)) {
      const metadata = { name, uid: name, labels: { "kubernetes.io/hostname": name } };
      this.fleet.set("Node", { metadata, status: { conditions: [READY], allocatable: { cpu, pods: "110" } } });
    }
  }

  node(name: string, spec: object) {
    this.fleet.set("Node", { ...this.fleet.node(name)!, spec });
    return this;
  }

  object(kind: any, name: string, rest: any = {}) {
    const namespace = ["PersistentVolume", "Namespace"].includes(kind) ? undefined : "apps";
    this.fleet.set(kind, { spec: {}, ...rest, metadata: { name, namespace, uid: name, ...rest.metadata } });
    return this;
  }

  /** A workload with one pod on each of these nodes. */
  add(name: string, nodes: (string | undefined)[], { kind = "Deployment", cpu = "1", ...shape }: Shape = {}) {
    const spec = { containers: [{ name: "app", image: "app:1", resources: { requests: { cpu } } }], ...shape.spec };
    const labels = { app: name };
    const own = { replicas: nodes.length, template: { metadata: { labels }, spec } };
    const apiVersion = kind === "Rollout" ? "argoproj.io/v1alpha1" : "apps/v1";
    let owner = { apiVersion, kind, name, uid: name, controller: true };
    if (kind !== "Rollout") this.object(kind, name, { spec: own, status: { desiredNumberScheduled: nodes.length } });
    if (kind === "Deployment" || kind === "Rollout") {
      this.object("ReplicaSet", `${name}-rs`, { metadata: { ownerReferences: [owner] }, spec: own });
      owner = { ...owner, apiVersion: "apps/v1", kind: "ReplicaSet", name: `${name}-rs`, uid: `${name}-rs` };
    }
    nodes.forEach((nodeName, index) => {
      const id = `${name}-${index}`;
      const metadata = { name: id, uid: id, namespace: "apps", labels, ownerReferences: [owner], ...shape.metadata };
      const status = { conditions: [READY], ...shape.status };
      this.fleet.set("Pod", slimPod({ metadata, spec: { ...spec, ...shape.admitted, nodeName }, status }));
    });
    return this;
  }

  situation(policy = {}) {
    const { fleet, admissions } = this;
    const goal = { concerns: () => true, statusOf: () => "stale" as const };
    const everything = { triggers: [1], statefulSets: "restart", daemonSets: "restart" };
    return { fleet, admissions, goal, now: () => NOW, policy: restartPolicy.parse({ ...everything, ...policy }) };
  }

  workload(name: string) {
    return findWorkload(this.fleet, name)!;
  }

  /** The method, or the reason and its detail. */
  verdict(name: string, policy = {}) {
    const result: any = assess(this.situation(policy), this.workload(name));
    return result.method ?? `${result.reason}: ${result.detail}`;
  }

  notes(name: string, policy = {}) {
    return (assess(this.situation(policy), this.workload(name)) as any).notes;
  }
}
