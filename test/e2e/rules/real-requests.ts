// Requests that a real API server can be sent without changing it, each with the matcher's description of it.

import { builtInRequest } from "../../../sdk/rules/admission/builtin.ts";
import type { Operation, Request } from "../../../sdk/rules/admission/request.ts";
import { type Sandbox, waitFor } from "../../sandbox/index.ts";
import { barePod, deployment } from "../../support/workloads.ts";
import { NAME, namespace } from "../../unit/rules/objects.ts";

export interface RealRequest {
  method: string;
  path: string;
  body?: object;
  described: Request;
}

type Labels = Record<string, string>;
const NAMESPACES: Record<string, Labels> = { plain: {}, red: { team: "red" } };
const STORED = { team: "red" };
const SENT = { team: "blue" };

const seen = (labels: Labels = {}) => ({ known: new Map(Object.entries(labels)) });
const within = (name: string, labels = NAMESPACES[name]) => ({ name, labels: seen({ ...labels, [NAME]: name }) });
const meta = (name: string, labels?: Labels) => ({ metadata: { name, labels } });
const unscheduled = (name: string, labels: Labels) => ({
  ...barePod(name, { pod: { schedulerName: "nobody" } }),
  ...meta(name, labels),
});

export async function createTargets(sandbox: Sandbox) {
  const schema = { openAPIV3Schema: { type: "object" } };
  await sandbox.api.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", {
    metadata: { name: "widgets.example.test" },
    spec: {
      group: "example.test",
      scope: "Namespaced",
      names: { plural: "widgets", kind: "Widget" },
      versions: ["v1", "v2"].map((name) => ({ name, schema, served: true, storage: name === "v1" })),
    },
  });
  await waitFor(
    "widgets",
    async () => (await sandbox.api.request("GET", "/apis/example.test/v2/widgets")).code === 200,
  );
  await sandbox.api.post("/api/v1/nodes", meta("old", STORED));
  for (const [name, labels] of Object.entries(NAMESPACES)) {
    await sandbox.apply(namespace(name, labels));
    const lease = { apiVersion: "coordination.k8s.io/v1", kind: "Lease", ...meta("old") };
    await sandbox.apply([unscheduled("old", STORED), deployment("old", { replicas: 0 }), lease], name);
  }
}

function real(operation: Operation, target: string, path: string, body: any, more: Partial<Request>): RealRequest {
  const method = { CREATE: "POST", UPDATE: "PATCH", DELETE: "DELETE", CONNECT: "POST" }[operation];
  const builtIn = target === "" ? undefined : builtInRequest(operation, target, more.namespace);
  const described = { operation, ...builtIn, name: body?.metadata?.name ?? "old", ...more } as Request;
  return { method, path: operation === "CONNECT" ? path : `${path}?dryRun=All`, body, described };
}

function namespacedRequests(name: string): RealRequest[] {
  const core = `/api/v1/namespaces/${name}`;
  const group = (groupVersion: string) => `/apis/${groupVersion}/namespaces/${name}`;
  const namespace = within(name);
  const fresh = (labels?: Labels) => ({ namespace, labels: { object: seen(labels) } });
  const changed = (object?: Labels, old?: Labels) => ({
    namespace,
    labels: { object: seen(object), oldObject: seen(old) },
  });
  const served = (group: string, resource: string, kind: string, version: string, other: string) => ({
    ...fresh(),
    ...{ group, version, resource, kind: { group, version, kind }, equivalents: [{ group, version: other }] },
  });
  const spec = { maxReplicas: 2, scaleTargetRef: { apiVersion: "apps/v1", kind: "Deployment", name: "old" } };
  const autoscalers = "horizontalpodautoscalers";
  const event = { ...meta("new"), involvedObject: { namespace: name, name: "old" } };
  const annotated = { ...unscheduled("new", SENT), metadata: { name: "new", labels: SENT, annotations: SENT } };
  const relabel = { metadata: { labels: SENT } };
  return [
    real("CREATE", "pods", `${core}/pods`, annotated, { ...fresh(SENT), annotations: seen(SENT) }),
    real("CREATE", "pods", `${core}/pods`, unscheduled("new", {}), { ...fresh(), annotations: seen() }),
    real("UPDATE", "pods", `${core}/pods/old`, relabel, changed(SENT, STORED)),
    real("UPDATE", "pods/status", `${core}/pods/old/status`, { status: { message: "m" } }, changed(STORED, STORED)),
    real("DELETE", "pods", `${core}/pods/old`, undefined, { namespace, labels: { oldObject: seen(STORED) } }),
    real("CREATE", "pods/binding", `${core}/pods/old/binding`, { ...meta("old"), target: { name: "old" } }, fresh()),
    real(
      "CREATE",
      "pods/eviction",
      `${core}/pods/old/eviction`,
      { apiVersion: "policy/v1", kind: "Eviction", ...meta("old") },
      fresh(),
    ),
    // The pod has no node, so this ends just after admission.
    real("CONNECT", "pods/exec", `${core}/pods/old/exec?command=true&stdout=true`, undefined, {
      namespace,
      labels: {},
      kind: { group: "", version: "v1", kind: "PodExecOptions" },
    }),
    real(
      "CREATE",
      "serviceaccounts/token",
      `${core}/serviceaccounts/default/token`,
      { ...meta("default"), spec: {} },
      fresh(),
    ),
    real(
      "UPDATE",
      "deployments/scale",
      `${group("apps/v1")}/deployments/old/scale`,
      { spec: { replicas: 1 } },
      changed(),
    ),
    real("UPDATE", "leases", `${group("coordination.k8s.io/v1")}/leases/old`, relabel, changed(SENT)),
    real("CREATE", "events", `${core}/events`, event, fresh()),
    real("CREATE", autoscalers, `${group("autoscaling/v1")}/${autoscalers}`, { ...meta("new"), spec }, fresh()),
    real(
      "CREATE",
      "",
      `${group("autoscaling/v2")}/${autoscalers}`,
      { ...meta("new"), spec },
      served("autoscaling", autoscalers, "HorizontalPodAutoscaler", "v2", "v1"),
    ),
    real(
      "CREATE",
      "",
      `${group("example.test/v2")}/widgets`,
      { apiVersion: "example.test/v2", kind: "Widget", ...meta("new") },
      served("example.test", "widgets", "Widget", "v2", "v1"),
    ),
  ];
}

function clusterRequests(): RealRequest[] {
  const stored = within("red");
  const sent = within("red", SENT);
  const fresh = within("fresh", SENT);
  const red = "/api/v1/namespaces/red";
  const ofRed = (namespace: typeof stored, object?: typeof stored) => ({
    name: "red",
    namespace,
    labels: { object: object?.labels, oldObject: stored.labels },
  });
  const unchanged = { labels: { object: seen(STORED), oldObject: seen(STORED) } };
  const configurations = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
  return [
    real("CREATE", "namespaces", "/api/v1/namespaces", meta("fresh", SENT), {
      namespace: fresh,
      labels: { object: fresh.labels },
    }),
    real("UPDATE", "namespaces", red, { metadata: { labels: SENT } }, ofRed(sent, sent)),
    real("UPDATE", "namespaces/status", `${red}/status`, { metadata: { labels: SENT } }, { ...ofRed(stored, sent) }),
    real("DELETE", "namespaces", red, undefined, ofRed(stored)),
    real("CREATE", "nodes", "/api/v1/nodes", meta("new", SENT), { labels: { object: seen(SENT) } }),
    real("UPDATE", "nodes/status", "/api/v1/nodes/old/status", { status: { phase: "Running" } }, unchanged),
    real("DELETE", "nodes", "/api/v1/nodes/old", undefined, { labels: { oldObject: seen(STORED) } }),
    real(
      "CREATE",
      "tokenreviews",
      "/apis/authentication.k8s.io/v1/tokenreviews",
      { spec: { token: "none" } },
      { name: undefined, labels: { object: seen() } },
    ),
    real("CREATE", "", configurations, meta("new"), {
      group: "admissionregistration.k8s.io",
      version: "v1",
      resource: "validatingwebhookconfigurations",
    }),
  ];
}

export const REAL_REQUESTS = [...Object.keys(NAMESPACES).flatMap(namespacedRequests), ...clusterRequests()];
