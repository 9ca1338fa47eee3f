import { describe, expect, test } from "vitest";
import { UNKNOWN_VALUE } from "../../../sdk/model/unknown.ts";
import { checkObjects, OBJECT_RULES } from "../../../sdk/rules/check.ts";
import { Inventory } from "../../../sdk/rules/inventory.ts";
import { kubearmorBinding } from "../../../sdk/rules/kubearmor/binding.ts";
import { subjectsOfResource } from "../../../sdk/rules/resource.ts";
import { toFinding } from "../../../sdk/rules/rule.ts";
import { subjectsOf } from "../../../sdk/rules/subject.ts";
import { installObjects } from "../../support/install-objects.ts";
import { daemonSet, deployment } from "../../support/workloads.ts";
import { except, mutating, NAME, namespace, on, service, term, verdictOf } from "./objects.ts";
import { isBuiltIn } from "../../../sdk/model/installation.ts";

const verdict = (...objects: object[]) => verdictOf(checkObjects(objects));
const running = (image: string, container = {}, options = {}) =>
  deployment("any", { container: { image, ...container }, ...options });
const RESTARTS = "block:kubearmor-controller-restarts";
const PATCHES = "block:kubearmor-agent-patches";
const UNPINNED = "warn:kubearmor-unpinned-image";
const CONTROLLER = "kubearmor/kubearmor-controller:v1.7.4";
const AGENT = "kubearmor/kubearmor:v1.7.4";

test.for([
  ["kubearmor/kubearmor-controller:v1.3.8", ""],
  ["kubearmor/kubearmor-controller:v1.4.0", RESTARTS],
  ["mirror.test:5000/a/kubearmor-controller-ubi:1.5.2@sha256:00", RESTARTS],
  ["kubearmor/kubearmor-controller:v1.5.3", ""],
  ["kubearmor/kubearmor-controller:v1.10.0", ""],
  ["kubearmor/kubearmor:v1.3.8", PATCHES],
  ["kubearmor/kubearmor:stable", UNPINNED],
  ["mirror.test:5000/kubearmor-relay-server", UNPINNED],
  ["kubearmor/kubearmor@sha256:00", ""],
  ["kubearmor/something-else:latest", ""],
  ["acme/controller:v1.5.2", ""],
])("the image %s", ([image, expected]) => {
  expect(verdict(running(image!))).toBe(expected);
});

test("a renamed image is told by its pod's label, and a sidecar is not mistaken for it", () => {
  const labels = { "kubearmor-app": "kubearmor-controller" };
  expect(verdict(running("acme/controller:v1.5.2", {}, { labels }))).toBe(RESTARTS);
  const containers = [
    { name: "proxy", image: "proxy:v1.4.1" },
    { name: "manager", image: CONTROLLER },
  ];
  expect(verdict(deployment("any", { labels, pod: { containers } }))).toBe("");
});

test.for([
  [CONTROLLER, { args: ["--annotateExisting=true"] }, RESTARTS],
  [CONTROLLER, { args: ["-annotateExisting"] }, RESTARTS],
  [CONTROLLER, { command: ["sh", "-c", "/manager --annotateExisting=1"] }, RESTARTS],
  [CONTROLLER, { args: ["--annotateExisting", "--annotateExisting=false"] }, ""],
  [CONTROLLER, { args: [UNKNOWN_VALUE] }, "warn:kubearmor-controller-restarts"],
  [CONTROLLER, { args: ["--annotateExisting=$(RESTART)"] }, "warn:kubearmor-controller-restarts"],
  ["kubearmor/kubearmor-operator:v1.7.4", { args: ["--annotateExisting=true"] }, RESTARTS],
  ["acme/other:1", { args: ["--annotateExisting=true"] }, ""],
  [AGENT, { args: ["-annotateResources=true"] }, PATCHES],
  [AGENT, { args: ["-annotateResources=false"], env: [{ name: "ANNOTATERESOURCES", value: "True" }] }, PATCHES],
  [AGENT, { args: ["-annotateResources"], env: [{ name: "ANNOTATERESOURCES", value: "false" }] }, ""],
  [AGENT, { env: [{ name: "ANNOTATERESOURCES", valueFrom: {} }] }, "warn:kubearmor-agent-patches"],
] as const)("%s with %j", ([image, container, expected]) => {
  expect(verdict(running(image, container))).toBe(expected);
});

test("the operator's configuration is judged as the containers that it makes", () => {
  const spec = {
    kubearmorImage: { image: AGENT, args: ["annotateResources=true"] },
    kubearmorControllerImage: { image: "kubearmor/kubearmor-controller:v1.5.0" },
  };
  const config = {
    apiVersion: "operator.kubearmor.com/v1",
    kind: "KubeArmorConfig",
    metadata: { name: "default" },
    spec,
  };
  expect(verdict(config)).toBe(`${PATCHES} ${RESTARTS} ${UNPINNED}`);
});

describe("permissions", () => {
  const apiVersion = "rbac.authorization.k8s.io/v1";
  const role = (name: string, verbs: string[], resources = ["pods"], apiGroups = [""]) => ({
    ...{ apiVersion, kind: "ClusterRole", metadata: { name } },
    rules: [{ apiGroups, resources, verbs }],
  });
  const binding = (name: string, account: string) => ({
    ...{ apiVersion, kind: "ClusterRoleBinding", metadata: { name } },
    roleRef: { kind: "ClusterRole", name },
    subjects: [{ kind: "ServiceAccount", namespace: "armor", name: account }],
  });
  const WARNED = "warn:kubearmor-rbac";

  test("a role counts when it is upstream's, or is bound to the agent's or the controller's account", () => {
    expect(verdict(role("kubearmor-controller-clusterrole", ["delete"]))).toBe(WARNED);
    expect(verdict(role("any", ["delete"]), binding("any", "kubearmor"))).toBe(WARNED);
    const custom = [role("any", ["patch"], ["*"], ["apps"]), binding("any", "guard")];
    expect(verdict(...custom)).toBe("");
    expect(
      verdict(...custom, daemonSet("any", { container: { image: AGENT }, pod: { serviceAccountName: "guard" } })),
    ).toBe(WARNED);
    expect(verdict(binding("cluster-admin", "kubearmor-controller"))).toBe(`${WARNED} warn:unchecked`);
  });

  test("reading is fine, and so is the restart's own role", () => {
    expect(verdict(role("any", ["get", "list", "watch"]), binding("any", "kubearmor"))).toBe("");
    expect(verdict(role("any", ["create"], ["pods/eviction"]), binding("any", "pulumi-kubearmor"))).toBe("");
  });
});

describe("its webhook", () => {
  const safe = {
    name: "annotation.kubearmor.com",
    failurePolicy: "Ignore",
    rules: [on("CREATE", "pods")],
    namespaceSelector: except("kube-system", "kube-public", "kube-node-lease", "hooks"),
  };
  const said = (change: object, ...others: object[]) =>
    checkObjects([mutating("armor", { ...safe, ...change }), ...others])
      .filter(({ rule }) => rule.startsWith("kubearmor-"))
      .map(({ message }) => message);

  test("each departure from the safe form is named", () => {
    expect(verdict(mutating("armor", safe))).toBe("");
    expect(said({ failurePolicy: "Fail" })).toEqual([expect.stringContaining("fails closed")]);
    expect(said({ rules: [on("CREATE UPDATE", "pods")] })).toEqual([expect.stringContaining("catches UPDATE")]);
    expect(said({ namespaceSelector: except("kube-system", "kube-public", "kube-node-lease") })).toEqual([
      expect.stringContaining("catches pods in hooks."),
    ]);
  });

  test("one replica matters only behind Fail", () => {
    const backend = (replicas: number) => [service(), deployment("backend", { replicas })];
    expect(said({ failurePolicy: "Fail" }, ...backend(1))).toContainEqual(expect.stringContaining("single replica"));
    expect(said({ failurePolicy: "Fail" }, ...backend(2))).toHaveLength(1);
    expect(said({}, ...backend(1))).toEqual([]);
  });
});

describe("a Helm release", () => {
  const judged = (props: Record<string, unknown>) => {
    const [subject] = subjectsOfResource({ type: "kubernetes:helm.sh/v3:Release", name: "armor", props });
    const context = { inventory: new Inventory([]), settings: {} };
    return OBJECT_RULES.filter(({ types }) => types.includes(subject!.type)).flatMap((rule) =>
      rule.check(subject!, context).map((violation) => toFinding(rule, subject!, violation)),
    );
  };
  const release = (chart: string, values = {}, more = {}) => verdictOf(judged({ chart, values, ...more }));

  test("of any other chart is only said to be unchecked", () => {
    expect(release("nginx", { kubearmorOperator: { annotateExisting: true } })).toBe("note:unchecked");
    expect(release("kubearmor-dashboard")).toBe("note:unchecked");
  });

  test.for([
    "kubearmor",
    "kubearmor/kubearmor",
    "./charts/KubeArmor/",
    "oci://mirror.test/kubearmor:1.7.4",
    "kubearmor-v1.7.4.tgz",
  ])("of %s has the chart's own faults", (chart) =>
    expect(release(chart)).toBe(`note:unchecked warn:kubearmor-rbac ${UNPINNED} warn:kubearmor-webhook`),
  );

  test("of the plain chart is judged by its values", () => {
    expect(release("kubearmor", { kubearmorController: { image: { tag: "v1.5.2" } } })).toContain(RESTARTS);
    expect(release("kubearmor", { kubearmor: { args: ["-annotateResources"] } })).toContain(PATCHES);
    expect(release("kubearmor", { kubearmorController: { mutation: { failurePolicy: "Fail" } } })).toContain(
      "single-replica",
    );
    expect(release("kubearmor", {}, { version: "v1.5.2" })).toContain("warn:kubearmor-controller-restarts");
    expect(release("kubearmor", {}, { valueYamlFiles: [{ path: "values.yaml" }] })).not.toContain(UNPINNED);
  });

  test("of the operator is judged by its values", () => {
    expect(release("kubearmor-operator")).toBe("note:unchecked");
    expect(release("kubearmor-operator", { autoDeploy: true })).toContain(UNPINNED);
    expect(release("kubearmor-operator", { kubearmorOperator: { annotateExisting: true } })).toContain(RESTARTS);
    expect(release("kubearmor-operator", { kubearmorOperator: { annotateResource: true } })).toContain(
      "kubearmor-rbac",
    );
    const images = { kubearmorController: { tag: "v1.4.6" } };
    expect(release("kubearmor-operator", { imagePinning: true, kubearmor: { images } })).toContain(RESTARTS);
    expect(release("kubearmor-operator", { kubearmor: { images } })).toBe("note:unchecked");
  });
});

test("a KubeArmorConfig that names no image runs the operator's moving tags", () => {
  const config = {
    apiVersion: "operator.kubearmor.com/v1",
    kind: "KubeArmorConfig",
    metadata: { name: "default" },
    spec: {},
  };
  expect(checkObjects([config])).toMatchObject([
    {
      rule: "kubearmor-unpinned-image",
      message: expect.stringContaining("agent (stable), init (stable), controller (latest)"),
    },
  ]);
});

describe("a registration for Bindings", () => {
  const registration = (server?: string, resources = "pods pods/binding") => ({
    ...mutating("armor", {
      name: "annotation.kubearmor.com",
      failurePolicy: "Ignore",
      rules: [on("CREATE", resources)],
      namespaceSelector: except("kube-system", "kube-public", "kube-node-lease", "hooks"),
    }),
    metadata: { name: "armor", annotations: server && { "pulumi-kubearmor/server": server } },
  });
  const onCluster = (bindings: { version: string; refusedPod?: string }, server?: string) => {
    const live = { unread: new Map(), unserved: new Set<string>(), bindings };
    const [subject] = subjectsOf(registration(server));
    return kubearmorBinding
      .check(subject!, { inventory: new Inventory([]), settings: {}, live })
      .map(({ severity }) => severity)
      .join();
  };

  test("blocks in a manifest, unless our controller serves it", () => {
    expect(checkObjects([registration()])).toMatchObject([
      { rule: "kubearmor-binding", severity: "block", fix: { automatic: false } },
    ]);
    expect(verdict(registration(undefined, "pods"))).toBe("");
    expect(verdict(registration("built-in"))).toBe("");
    expect(verdict(registration("upstream"))).toBe("block:kubearmor-binding");
  });

  test.for([undefined, "built-in", "upstream"])("agrees with a plan on who serves a webhook marked %s", (server) => {
    const configuration: any = registration(server);
    configuration.metadata.annotations = {
      ...configuration.metadata.annotations,
      "pulumi-kubearmor/mixed-nodes": "skip",
    };
    expect([isBuiltIn(configuration), verdict(configuration) === ""]).toEqual(Array(2).fill(server === "built-in"));
  });

  test.for([
    ["v1.34.13", "warn"],
    ["v1.35.10", "warn"],
    ["v1.35.11-eks-4096722", "block"],
    ["v1.36.6", "warn"],
    ["v1.36.7+k3s1", "block"],
    ["v1.37.2", "warn"],
    ["v1.37.3", "block"],
    ["v1.38.0", "block"],
  ])("on a cluster at %s gives %s", ([version, expected]) => {
    expect(onCluster({ version: version! })).toBe(expected);
    expect(onCluster({ version: version! }, "upstream")).toBe(expected);
    expect(onCluster({ version: version! }, "built-in")).toBe("");
  });

  test("a refused pod outranks the version", () => {
    expect(onCluster({ version: "v1.34.2", refusedPod: "shop/web" })).toBe("block");
  });
});

describe("the provider's namespaces", () => {
  const present = [
    namespace("openshift-dns"),
    namespace("add-on", { "kubernetes.azure.com/managedby": "aks" }),
    namespace("shop"),
  ];
  const messages = (...objects: object[]) =>
    checkObjects([...objects, ...present]).flatMap(({ rule, message }) =>
      rule === "kubearmor-webhook" ? message : [],
    );
  const injector = (namespaceSelector: object) =>
    mutating("any", {
      name: "annotation.kubearmor.com",
      failurePolicy: "Ignore",
      rules: [on("CREATE", "pods")],
      namespaceSelector,
    });

  test("are reported where KubeArmor's webhook catches them, unless it names them", () => {
    expect(messages(injector(except("kube-system", "kube-public", "kube-node-lease", "hooks")))).toEqual([
      expect.stringContaining("catches pods in openshift-dns and add-on."),
    ]);
    expect(messages(injector(term(NAME, "In", "openshift-dns")))).toEqual([]);
  });

  test("are not caught by this package's", () => {
    expect(messages(...installObjects())).toEqual([]);
  });
});
