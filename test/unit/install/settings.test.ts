import { describe, expect, test } from "vitest";
import { securityPolicyArgs } from "../../../components/policies/args.ts";
import { controllerArgs } from "../../../components/settings/controller.ts";
import { NODE_IMAGE } from "../../../components/settings/images.ts";
import { injectedNamespaces, injectionArgs, restartScope } from "../../../components/settings/injection.ts";
import { kubeArmorArgs } from "../../../components/settings/kubearmor.ts";
import { parseInput } from "../../../sdk/model/errors.ts";
import { PREFLIGHT_IMAGE } from "../../../sdk/model/policy.ts";
import { matchesSelector } from "../../../sdk/model/selector.ts";

const parse = (args) => parseInput(kubeArmorArgs, args, "KubeArmor");

test.each([
  [{ excludeNamespace: ["a"] }, "excludeNamespace: no such field"],
  [{ excludeNamespaces: ["team-*"] }, "excludeNamespaces[0]: expected the exact name"],
  [{ agent: { resources: { request: {} } } }, "agent.resources.request: no such field"],
  [{ agent: { resources: { limits: { memory: "1GB" } } } }, "agent.resources.limits.memory: expected a quantity"],
  [{ version: "latest" }, "version: expected a release"],
  [{ version: "v1.7.4-ubi" }, "version: expected a release"],
  [{ version: "v1.3.8" }, "version: is too old"],
  ...["v1.4.0", "1.4.9", "v1.5.2", "v1.5.3-rc1"].map((version) => [
    { version },
    "restarts every unannotated pod at once",
  ]),
  ...["-annotateResources", "--annotateResources=true"].map((flag) => [
    { agent: { extraArgs: [flag] } },
    /agent.extraArgs\[0\]: .*unsafeArgs/,
  ]),
  [{ controller: { extraArgs: ["-annotateExisting=1"] } }, "controller.extraArgs: no such field"],
  [{ agent: { extraArgs: ["-logPath", "stdout"] } }, "agent.extraArgs[1]: expected one flag"],
  [{ agent: { extraArgs: ["-lsm=none"] } }, "set by enforcer"],
  [{ agent: { healthPort: 32767 } }, "agent.healthPort: must differ"],
  [{ logTls: true, agent: { tlsSecret: "ca" } }, "logTls: makes its own certificates"],
  [{ logTls: true, relay: { enabled: true, tlsSecret: "ca" } }, "logTls: makes its own certificates"],
  [{ agent: { tlsSecret: "ca" }, relay: { enabled: true } }, "relay.tlsSecret: "],
  [{ injection: { server: "upstream" } }, "injection.server: no such field"],
  [{ images: { controller: "c:3" } }, "images.controller: no such field"],
  [{ images: { node: "node" } }, "images.node: expected a whole reference"],
  [{ images: { agent: "kubearmor/kubearmor:stable" } }, "images.agent: this tag changes"],
  [{ images: { snitch: "a:1" } }, "images.snitch: no such field"],
  [{ controller: { securityContext: { runAsUser: 0 } } }, "controller.securityContext.runAsUser: "],
  [{ certificate: { issuerRef: { name: "a" } } }, "certificate.issuerRef: needs certManager"],
  [{ certificate: { validity: "5m" } }, "certificate.validity: "],
  [{ injection: { failurePolicy: "Fail" } }, "injection.failurePolicy: no such field"],
  [{ injection: { objectSelector: {} } }, "injection.objectSelector: no such field"],
  [{ injection: { timeoutSeconds: 30 } }, "injection.timeoutSeconds: "],
  [{ injection: { namespaces: [] } }, "injection.namespaces: name at least one"],
  [{ injection: { namespaces: ["kube-system"] } }, "injection.namespaces[0]: the system namespaces"],
  [{ namespace: "sec", injection: { namespaces: ["sec"] } }, "injection.namespaces[0]: the system namespaces"],
  [{ excludeNamespaces: ["a"], injection: { namespaces: ["a"] } }, "is also in excludeNamespaces"],
  ...["api", "shop/*", 'shop/a" || true', "shop/Deploy/api"].map((name) => [
    { injection: { exempt: [name] } },
    "injection.exempt[0]: expected",
  ]),
  [{ nodePools: [{ name: "default", nodeSelector: { a: "b" } }] }, "nodePools[0].name: "],
  [{ registry: "https://mirror.example/" }, "registry: expected a host and path"],
  [{ restart: { until: { confined: true } } }, "restart.until: no such field"],
  [{ restart: { through: "nowhere" } }, "restart.through: expected one of"],
])("%j is refused", (args, message) => {
  expect(() => parse(args)).toThrow(message);
});

test("a mirror without Node.js is refused, with every image to mirror", () => {
  const images = [NODE_IMAGE, "kubearmor:v1.7.1", "kubearmor-init:v1.7.1", "relay-server:v1.4.9", PREFLIGHT_IMAGE];
  const args = { registry: "mirror.example", version: "v1.7.1", relay: { version: "v1.4.9" } };
  expect(() => parse(args)).toThrow(new RegExp(`images.node: registry is set.*${images.join(".*")}`));
  expect(() => parseInput(controllerArgs, { agent: { registry: "mirror.example" } }, "Controller")).toThrow(
    "agent.images.node: registry is set",
  );
  expect(parse({ ...args, images: { node: NODE_IMAGE } }).registry).toBe("mirror.example");
});

test("a safe release is accepted with or without its v, and any flag through unsafeArgs", () => {
  expect(["1.5.3", "v1.8.0-rc1"].map((version) => parse({ version }).version)).toEqual(["v1.5.3", "v1.8.0-rc1"]);
  expect(parse({ agent: { unsafeArgs: ["-annotateResources"] } }).agent.unsafeArgs).toEqual(["-annotateResources"]);
});

describe("the injected namespaces", () => {
  const injected = (args, name, labels = {}) =>
    matchesSelector(injectedNamespaces(injectionArgs.parse(args)), { "kubernetes.io/metadata.name": name, ...labels });

  test("leave out the system's, the install's own, and network and storage unless they are named", () => {
    const names = [
      "kube-system",
      "kube-public",
      "kube-node-lease",
      "kubearmor",
      "rook-ceph",
      "calico-system",
      "legacy",
      "shop",
    ];
    expect(names.filter((name) => injected({ excludeNamespaces: ["legacy"] }, name))).toEqual(["shop"]);
    expect(names.filter((name) => injected({ injection: { namespaces: ["rook-ceph"] } }, name))).toEqual(["rook-ceph"]);
    const byLabel = { injection: { namespaceSelector: { matchLabels: { armor: "on" } } } };
    expect([
      injected(byLabel, "shop"),
      injected(byLabel, "shop", { armor: "on" }),
      injected(byLabel, "kube-system", { armor: "on" }),
    ]).toEqual([false, true, false]);
  });

  test("bound the restart", () => {
    const injection = {
      namespaces: ["shop", "staging", "blog"],
      namespaceSelector: { matchLabels: { a: "1" } },
      exempt: ["shop/api"],
    };
    const wanted = {
      namespaces: ["s*", "kube-system"],
      namespaceSelector: { matchLabels: { a: "2" } },
      exclude: ["blog/*"],
    };
    expect(restartScope(injectionArgs.parse({ injection }), wanted)).toEqual({
      namespaces: ["shop", "staging"],
      excludeNamespaces: expect.arrayContaining(["kube-system", "kubearmor", "rook-ceph"]),
      namespaceSelector: {
        matchExpressions: ["1", "2"].map((value) => ({ key: "a", operator: "In", values: [value] })),
      },
      exclude: ["shop/api", "blog/*"],
    });
  });
});

describe("a SecurityPolicy", () => {
  test.each([
    [{ spec: { process: { matchPath: [] } } }, "spec.process.matchPath: no such field"],
    [
      { spec: { file: { matchDirectories: [{ dir: "/etc" }] } } },
      "spec.file.matchDirectories[0].dir: expected an absolute path that ends in /",
    ],
    [
      { spec: { syscalls: { matchSyscalls: [{ syscall: ["unlnk"] }] } } },
      "syscall[0]: expected the name of a system call",
    ],
    [{ spec: { action: "block" } }, "spec.action: "],
    [{ kind: "Policy", spec: {} }, "kind: expected one of KubeArmorPolicy"],
    [{ kind: "KubeArmorHostPolicy", spec: {} }, "spec.nodeSelector: "],
    [
      { kind: "KubeArmorClusterPolicy", spec: { selector: { matchLabels: {} } } },
      "spec.selector.matchLabels: no such field",
    ],
    [{ kind: "KubeArmorNetworkPolicy", spec: { selector: { matchLabels: {} }, egress: [{}] } }, "spec.egress[0]: "],
  ])("%j is refused", (args, message) => {
    expect(() => parseInput(securityPolicyArgs, args, "SecurityPolicy")).toThrow(message);
  });
});
