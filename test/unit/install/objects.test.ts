import { describe, expect, test } from "vitest";
import { ENVIRONMENT_NAMES } from "../../../components/settings/environments.ts";
import { checkObjects } from "../../../sdk/rules/check.ts";
import { installObjects } from "../../support/install-objects.ts";

const RELAY = { relay: { enabled: true } };

const find = (args, kind, name) => installObjects(args).find((it) => it.kind === kind && it.metadata.name === name);
const agentPod = (args = {}) => find(args, "DaemonSet", "kubearmor").spec.template.spec;
const controller = (args = {}) => find(args, "Deployment", "kubearmor-controller").spec;
const podSpecs = (args) => installObjects(args).flatMap(({ spec }) => spec?.template?.spec ?? []);
const hostPaths = (args) => agentPod(args).volumes.flatMap(({ hostPath }) => hostPath?.path ?? []);
const flags = (args = {}) => agentPod(args).containers[0].args;

describe("the agent", () => {
  test("host policy is off unless it is asked for", () => {
    expect(flags().join(" ")).not.toMatch(/HostPolicy/);
    expect(flags({ hostPolicies: true })).toContain("-enableKubeArmorHostPolicy=true");
  });

  test("with BTF it mounts no kernel headers and compiles nothing; without, it does both", () => {
    expect(hostPaths({ btf: true }).filter((path) => /^\/(usr|lib)|os-release/.test(path))).toEqual([]);
    expect(agentPod({ btf: true }).initContainers.map(({ name }) => name)).toEqual(["prepare"]);
    expect(JSON.stringify(agentPod({ btf: true }))).not.toContain("/opt/kubearmor/BPF");

    expect(hostPaths({ btf: false })).toEqual(expect.arrayContaining(["/lib/modules", "/usr/src", "/etc/os-release"]));
    const [init] = agentPod({ btf: false, environment: "gke" }).initContainers;
    expect(init.volumeMounts.map(({ mountPath }) => mountPath)).toEqual(
      expect.arrayContaining(["/opt/kubearmor/BPF", "/media/root/usr"]),
    );
  });

  test.each([true, false])("on Bottlerocket it mounts nothing under /usr/share or /etc/apparmor.d (BTF: %s)", (btf) => {
    expect(
      hostPaths({ environment: "bottlerocket", btf }).filter((path) => /^\/(usr\/share|etc\/apparmor)/.test(path)),
    ).toEqual([]);
    expect(hostPaths({ environment: "eks", btf })).toContain("/etc/apparmor.d");
  });

  test("it is unprivileged, and its security context can be overridden field by field", () => {
    const context = (securityContext?) => agentPod({ agent: { securityContext } }).containers[0].securityContext;
    expect(context()).toMatchObject({ privileged: false, capabilities: { drop: ["ALL"] } });
    expect(context().capabilities.add.filter((name) => name.startsWith("CAP_"))).toEqual([]);
    expect(agentPod().hostPID).toBeUndefined();
    expect(context({ privileged: true, seLinuxOptions: { type: "spc_t" } })).toMatchObject({
      privileged: true,
      seLinuxOptions: { type: "spc_t" },
      appArmorProfile: { type: "Unconfined" },
    });
  });

  test.each([
    [["generic", "gke", "eks", "aks"], "/var/run/containerd/containerd.sock", "/var/run/containerd"],
    [["bottlerocket", "talos"], "/run/containerd/containerd.sock", "/run/containerd"],
    [["k3s", "rke2"], "/run/k3s/containerd/containerd.sock", "/run/k3s/containerd"],
    [["k0s"], "/run/k0s/containerd.sock", "/run/k0s"],
    [["microk8s"], "/var/snap/microk8s/common/run/containerd.sock", "/var/snap/microk8s/common/run"],
    [["minikube", "docker"], "/var/run/docker.sock", "/var/run/docker.sock"],
    [["cri-o"], "/var/run/crio/crio.sock", "/var/run/crio"],
  ])("%j use %s, unless a socket is given", (environments, socket, mounted) => {
    for (const environment of environments) {
      expect(flags({ environment })).toContain(`-criSocket=unix://${socket}`);
      expect(agentPod({ environment }).containers[0].volumeMounts).toContainEqual({
        name: "runtime",
        mountPath: mounted,
        readOnly: true,
      });
      expect(hostPaths({ environment })).toContain(mounted);
      expect(flags({ environment, socket: "/srv/own/cri.sock" })).toContain("-criSocket=unix:///srv/own/cri.sock");
      expect(hostPaths({ environment, socket: "/srv/own/cri.sock" })).not.toContain(mounted);
    }
  });

  test("it always has the host's /proc, and leaves its own namespace untracked", () => {
    expect(agentPod().containers[0].volumeMounts).toContainEqual({
      name: "proc",
      mountPath: "/host/procfs",
      readOnly: true,
    });
    expect(flags({ namespace: "security" })).toContain("-untrackedNs=kube-system,security");
  });

  test("a release with no health port is probed on its log port, and not told of a flag that it lacks", () => {
    const probe = (args) => agentPod(args).containers[0].readinessProbe;
    expect(probe({}).grpc.port).toBe(29766);
    expect(probe({ version: "v1.7.3", logTls: false }).grpc.port).toBe(32767);
    expect(probe({ version: "v1.7.3", agent: { tlsSecret: "ca" } }).tcpSocket).toEqual({ port: 32767 });
    expect(probe({ version: "v1.7.3" }).tcpSocket).toEqual({ port: 32767 });
    expect(flags({ version: "v1.7.3" }).join(" ")).not.toContain("HealthPort");
  });

  test("the ConfigMap, which outranks flags, repeats what a flag says", () => {
    const { data } = find(
      { agent: { extraArgs: ["-enableIMA", "--matchArgs=false"] }, visibility: [] },
      "ConfigMap",
      "kubearmor-config",
    );
    expect(data).toMatchObject({ enableIMA: "true", matchArgs: "false", visibility: "none", maxAlertPerSec: "10" });
  });
});

describe("the controller", () => {
  test("it runs as a numeric user other than root", () => {
    expect(controller().template.spec.containers[0].securityContext).toMatchObject({
      runAsNonRoot: true,
      runAsUser: 1000,
    });
  });

  test("its code fits a ConfigMap, and its account can write only namespaces", () => {
    const { name } = controller().template.spec.volumes.find(({ configMap }) => configMap).configMap;
    const code = find({}, "ConfigMap", name).data["controller.mjs"];
    expect(Buffer.byteLength(code)).toBeGreaterThan(1000);
    expect(Buffer.byteLength(code)).toBeLessThan(2 ** 20);
    const { rules } = find({}, "ClusterRole", "kubearmor-controller");
    const writes = rules.flatMap(({ resources, verbs }: any) =>
      verbs
        .filter((verb: string) => !["get", "list", "watch"].includes(verb))
        .map((verb: string) => `${verb} ${resources}`),
    );
    expect(writes).toEqual(["patch namespaces"]);
  });

  test("it has two replicas, and on the host's network rolls without needing a spare port", () => {
    expect(controller()).toMatchObject({ replicas: 2, strategy: { rollingUpdate: { maxUnavailable: 0 } } });
    const args = { controller: { hostNetwork: true, port: 10260 } };
    expect(controller(args)).toMatchObject({
      strategy: { rollingUpdate: { maxSurge: 0 } },
      template: { spec: { hostNetwork: true } },
    });
    expect(controller(args).template.spec.containers[0].args).toContain("--port=10260");
    expect(find(args, "Service", "kubearmor-controller-webhook-service").spec.ports[0].targetPort).toBe(10260);
  });
});

describe("every pod", () => {
  const each = (settings) => ({
    agent: settings("a"),
    controller: settings("c"),
    relay: { enabled: true, ...settings("r") },
  });

  test("the agent tolerates every taint, and each part takes its own tolerations", () => {
    expect(agentPod().tolerations).toEqual([{ operator: "Exists" }]);
    const specs = podSpecs(each((key) => ({ tolerations: [{ key }] })));
    expect(specs.map(({ tolerations }) => tolerations)).toEqual([[{ key: "a" }], [{ key: "r" }], [{ key: "c" }]]);
  });

  test("every image comes from the mirror, with the pull secret and a pinned tag", () => {
    const mirror = { registry: "mirror.example:5000/ka", images: { node: "mirror.example:5000/node:24.0.0" } };
    const specs = podSpecs({ ...RELAY, ...mirror, btf: false, imagePullSecrets: ["pull"] });
    const images = specs.flatMap(({ containers, initContainers = [] }) =>
      [...initContainers, ...containers].map(({ image }) => image),
    );
    expect(specs.map(({ imagePullSecrets }) => imagePullSecrets)).toEqual(Array(3).fill([{ name: "pull" }]));
    expect(images).toHaveLength(7);
    expect(images.pop()).toBe(mirror.images.node);
    for (const image of images) expect(image).toMatch(/^mirror\.example:5000\/ka\/kubearmor[a-z-]*:v\d+\.\d+\.\d+$/);
  });

  test("each image can be named whole, by tag or by digest", () => {
    const digest = `@sha256:${"a".repeat(64)}`;
    const images = {
      init: "m/i:1",
      agent: `m:5000/a${digest}`,
      relay: `r:2${digest}`,
      node: "n:24",
    };
    const used = podSpecs({ ...RELAY, btf: false, images }).flatMap(({ containers, initContainers = [] }) =>
      [...initContainers, ...containers].map(({ image }) => image),
    );
    expect(used).toEqual([
      images.init,
      images.agent,
      images.agent,
      images.agent,
      images.relay,
      images.agent,
      images.node,
    ]);
  });

  test("each container of the relay runs as the user that it is given", () => {
    const [, relay] = podSpecs({ relay: { enabled: true, securityContext: { runAsUser: 4000 } } });
    expect(relay.containers.map(({ securityContext }) => securityContext.runAsUser)).toEqual([4000, 4000]);
  });

  test("each part takes its own resources, node selector and priority class", () => {
    const memory = { a: "1Gi", r: "2Gi", c: "3Gi" };
    const specs = podSpecs(
      each((key) => ({
        resources: { limits: { memory: memory[key] } },
        nodeSelector: { pool: key },
        priorityClassName: key,
      })),
    );
    expect(
      specs.map((spec) => [spec.containers[0].resources.limits.memory, spec.nodeSelector.pool, spec.priorityClassName]),
    ).toEqual([
      ["1Gi", "a", "a"],
      ["2Gi", "r", "r"],
      ["3Gi", "c", "c"],
    ]);
  });

  test("by default none can preempt a workload, and no label of the user's hides one from its selector", () => {
    const classes = installObjects(RELAY).filter(({ kind }) => kind === "PriorityClass");
    const policyOf = (spec) =>
      classes.find(({ metadata }) => metadata.name === spec.priorityClassName)?.preemptionPolicy;
    expect(podSpecs(RELAY).map(policyOf)).toEqual(["Never", undefined, "Never"]);
    const { template } = controller({ controller: { podLabels: { "kubearmor-app": "x", team: "sec" } } });
    expect(template.metadata.labels).toEqual({ "kubearmor-app": "kubearmor-controller", team: "sec" });
  });
});

test("no policy can block in a pod of the install, whatever its annotations", () => {
  const podAnnotations = { "kubearmor-policy": "enabled", team: "sec" };
  const args = { agent: { podAnnotations }, controller: { podAnnotations }, relay: { enabled: true, podAnnotations } };
  const annotations = installObjects(args).flatMap(({ spec }) => spec?.template?.metadata.annotations ?? []);
  expect(annotations).toMatchObject(Array(3).fill({ "kubearmor-policy": "audited", team: "sec" }));
});

describe("the project's own rules", () => {
  const injection = {
    namespaces: ["shop", "rook-ceph"],
    namespaceSelector: { matchLabels: { a: "b" } },
    exempt: ["shop/api"],
  };
  const variants = [
    ...ENVIRONMENT_NAMES.map((environment) => ({ environment, btf: false, ...RELAY })),
    { namespace: "security", injection },
    { injection: { enabled: false } },
    { version: "v1.5.3", controller: { replicas: 1 } },
  ];

  test.each(variants)("find nothing in %j", (args) => {
    expect(checkObjects(installObjects(args))).toEqual([]);
  });

  test("block what unsafeArgs let through", () => {
    const findings = checkObjects(installObjects({ agent: { unsafeArgs: ["-annotateResources=true"] } }));
    expect(findings).toEqual([expect.objectContaining({ severity: "block" })]);
  });
});
