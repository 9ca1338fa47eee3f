/** Small pieces of Kubernetes objects, in the namespace "apps". */

const HOST = "kubernetes.io/hostname";

export const mounts = (claimName) => ({ volumes: [{ name: "data", persistentVolumeClaim: { claimName } }] });

export const hostPort = (port) => ({ containers: [{ name: "app", ports: [{ containerPort: 8080, hostPort: port }] }] });

export const antiAffinity = (app) => ({
  affinity: {
    podAntiAffinity: {
      requiredDuringSchedulingIgnoredDuringExecution: [{ topologyKey: HOST, labelSelector: { matchLabels: { app } } }],
    },
  },
});

export const spread = (app, rest = {}) => ({
  topologySpreadConstraints: [
    {
      topologyKey: HOST,
      maxSkew: 1,
      whenUnsatisfiable: "DoNotSchedule",
      labelSelector: { matchLabels: { app } },
      ...rest,
    },
  ],
});

export const ownedBy = (apiVersion, kind) => ({
  ownerReferences: [{ apiVersion, kind, name: "owner", uid: "owner-uid", controller: true }],
});

export const podObject = (metadata = {}) => ({
  apiVersion: "v1",
  kind: "Pod",
  metadata: { namespace: "apps", name: "web", ...metadata },
  spec: { containers: [{ name: "app", image: "example/app:1" }] },
  status: { phase: "Pending" },
});

export const claim = (name, mode) => ({
  apiVersion: "v1",
  kind: "PersistentVolumeClaim",
  metadata: { namespace: "apps", name },
  spec: { accessModes: [mode] },
});

export const quota = (hard, used) => ({
  apiVersion: "v1",
  kind: "ResourceQuota",
  metadata: { namespace: "apps", name: "tight" },
  spec: { hard },
  status: { hard, used },
});

export const sized = (cpu, rest = {}) => ({
  containers: [{ name: "app", image: "example/app:1", resources: { requests: { cpu } } }],
  ...rest,
});
