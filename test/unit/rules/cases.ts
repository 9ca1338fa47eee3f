// The cases that `checkWebhooks`, `audit` and a real preview must all agree on. The verdicts are model-labelled.

import { BY_URL, conditions, except, mutating, on, validating } from "./objects.ts";

const safe = except("kube-system", "hooks");
const leases = on("UPDATE", "leases", "coordination.k8s.io");
const open = { failurePolicy: "Ignore" };

export const CASES: { id: string; objects: any[]; verdict: string }[] = [
  ...["Fail", "Ignore"].map((failurePolicy) => ({
    id: `a mutator on DELETE, under ${failurePolicy}`,
    objects: [
      mutating(`on-delete-${failurePolicy.toLowerCase()}`, {
        failurePolicy,
        rules: [on("DELETE", "pods")],
        namespaceSelector: safe,
      }),
    ],
    verdict: "block:mutating-delete",
  })),
  {
    id: "a closed mutator on DELETE and on system pods",
    objects: [mutating("system-delete", { rules: [on("CREATE DELETE", "pods")], namespaceSelector: except("hooks") })],
    verdict: "block:mutating-delete block:system-lockout",
  },
  {
    id: "a closed webhook on every pod",
    objects: [validating("every-pod", { rules: [on("CREATE", "pods")] })],
    verdict: "block:self-lockout block:system-lockout",
  },
  {
    id: "an open webhook on everything",
    objects: [validating("everything", { ...open, rules: [on("CREATE UPDATE", "*", "*")] })],
    verdict: "block:lease-timeout",
  },
  {
    id: "5 s on leases",
    objects: [validating("slow-leases", { ...open, rules: [leases], timeoutSeconds: 5 })],
    verdict: "block:lease-timeout",
  },
  {
    id: "3 s on leases",
    objects: [validating("quick-leases", { ...open, rules: [leases], timeoutSeconds: 3 })],
    verdict: "",
  },
  {
    id: "twice 3 s on leases",
    objects: [mutating, validating].map((make, index) =>
      make(`twice-${index}`, {
        ...open,
        rules: [leases],
        timeoutSeconds: 3,
        namespaceSelector: except("kube-node-lease"),
      }),
    ),
    verdict: "block:lease-timeout",
  },
  {
    id: "30 s on pods",
    objects: [
      validating("slow-pods", { ...open, rules: [on("CREATE", "pods")], clientConfig: BY_URL, timeoutSeconds: 30 }),
    ],
    verdict: "block:long-timeout",
  },
  {
    id: "a closed webhook on Namespaces",
    objects: [validating("namespaces", { rules: [on("CREATE UPDATE", "namespaces")] })],
    verdict: "warn:system-dependency",
  },
  {
    id: "a mutator on pod updates",
    objects: [mutating("pod-updates", { ...open, rules: [on("UPDATE", "pods")], namespaceSelector: safe })],
    verdict: "warn:pod-update-mutation",
  },
  {
    id: "a missing backend, without a cluster",
    objects: [validating("ingresses", { rules: [on("CREATE UPDATE", "ingresses", "networking.k8s.io")] })],
    verdict: "",
  },
  {
    id: "a closed webhook that skips only nodes",
    objects: [
      validating("skips-nodes", {
        clientConfig: BY_URL,
        rules: [on("CREATE", "pods")],
        matchConditions: conditions("!('system:nodes' in request.userInfo.groups)"),
      }),
    ],
    verdict: "block:system-lockout",
  },
  {
    id: "a condition that cannot be evaluated",
    objects: [
      validating("break-glass", {
        clientConfig: BY_URL,
        rules: [on("CREATE", "pods")],
        matchConditions: conditions("!authorizer.path('/break-glass').check('get').allowed()"),
      }),
    ],
    verdict: "warn:system-lockout warn:unchecked",
  },
  {
    id: "a closed webhook on its own EndpointSlices",
    objects: [
      validating("slices", {
        rules: [on("UPDATE", "endpointslices", "discovery.k8s.io")],
        namespaceSelector: except("kube-system"),
      }),
    ],
    verdict: "block:self-lockout",
  },
  {
    id: "a closed webhook that spares only itself",
    objects: [validating("spares-itself", { rules: [on("CREATE", "pods")], namespaceSelector: except("hooks") })],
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
  kubearmor:
    "block:kubearmor-binding warn:binding-object-selector warn:kubearmor-webhook warn:pod-update-mutation warn:system-mutation",
  kyverno: "",
  "linkerd-ha": "warn:self-lockout",
  metallb: "",
  "otel-operator": "warn:system-mutation",
};
