// The cases that `checkWebhooks`, `audit` and a real preview must all agree on. The verdicts are model-labelled.

import { BY_URL, except, mutating, on, validating } from "./objects.ts";

const safe = except("kube-system", "hooks");
const leases = on("UPDATE", "leases", "coordination.k8s.io");
const open = { failurePolicy: "Ignore" };

export const CASES: { id: string; objects: any[]; verdict: string }[] = [
  ...["Fail", "Ignore"].map((failurePolicy) => ({
    id: `W1 under ${failurePolicy}`,
    objects: [
      mutating(`w1-${failurePolicy.toLowerCase()}`, {
        failurePolicy,
        rules: [on("DELETE", "pods")],
        namespaceSelector: safe,
      }),
    ],
    verdict: "block:mutating-delete",
  })),
  {
    id: "W2",
    objects: [mutating("w2", { rules: [on("CREATE DELETE", "pods")], namespaceSelector: except("hooks") })],
    verdict: "block:mutating-delete block:system-lockout",
  },
  {
    id: "W3",
    objects: [validating("w3", { rules: [on("CREATE", "pods")] })],
    verdict: "block:self-lockout block:system-lockout",
  },
  {
    id: "W4",
    objects: [validating("w4", { ...open, rules: [on("CREATE UPDATE", "*", "*")] })],
    verdict: "block:lease-timeout",
  },
  {
    id: "W5",
    objects: [validating("w5", { ...open, rules: [leases], timeoutSeconds: 5 })],
    verdict: "block:lease-timeout",
  },
  { id: "W5 at 3 s", objects: [validating("w5-quick", { ...open, rules: [leases], timeoutSeconds: 3 })], verdict: "" },
  {
    id: "W6",
    objects: [mutating, validating].map((make, index) =>
      make(`w6-${index}`, {
        ...open,
        rules: [leases],
        timeoutSeconds: 3,
        namespaceSelector: except("kube-node-lease"),
      }),
    ),
    verdict: "block:lease-timeout",
  },
  {
    id: "W7",
    objects: [validating("w7", { ...open, rules: [on("CREATE", "pods")], clientConfig: BY_URL, timeoutSeconds: 30 })],
    verdict: "block:long-timeout",
  },
  {
    id: "W8",
    objects: [validating("w8", { rules: [on("CREATE UPDATE", "namespaces")] })],
    verdict: "warn:system-dependency",
  },
  {
    id: "W9",
    objects: [mutating("w9", { ...open, rules: [on("UPDATE", "pods")], namespaceSelector: safe })],
    verdict: "warn:pod-update-mutation",
  },
  {
    id: "W10 without a cluster",
    objects: [validating("w10", { rules: [on("CREATE UPDATE", "ingresses", "networking.k8s.io")] })],
    verdict: "",
  },
  {
    id: "W11",
    objects: [validating("w11", { rules: [on("CREATE", "pods")], namespaceSelector: except("hooks") })],
    verdict: "block:system-lockout",
  },
];

/** Real projects' configurations, by their file in the shared manifests. */
export const PROJECTS: Record<string, string> = {
  "cert-manager": "",
  gatekeeper: "warn:pod-update-mutation warn:system-dependency warn:system-mutation",
  "ingress-nginx": "",
  istio: "",
  "k-rail": "block:mutating-delete block:system-lockout warn:pod-update-mutation warn:self-lockout",
  keda: "",
  "knative-serving": "note:runtime-rules",
  kubearmor: "warn:binding-object-selector warn:kubearmor-webhook warn:pod-update-mutation warn:system-mutation",
  kyverno: "",
  "linkerd-ha": "warn:self-lockout",
  metallb: "",
  "otel-operator": "warn:system-mutation",
};
