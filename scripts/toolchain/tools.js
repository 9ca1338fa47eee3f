import os from "node:os";
import path from "node:path";
import { conda, copy, debian, go, pip } from "./sources.js";

/** The Kubernetes that a sandbox runs, unless its test asks for another. */
export const KUBERNETES = process.env.KUBERNETES_VERSION || "1.37";
/** The demo takes the newest that is packaged, and so builds none. */
export const DEMO_KUBERNETES = process.env.KUBERNETES_VERSION || "1.34";
export const DEMO_TOOLS = ["node", "python", `kubernetes-${DEMO_KUBERNETES}`, "etcd", "pulumi", "pulumi-kubernetes"];

const PULUMI = "3.215.0";
const PROVIDER = "4.25.0";

/** Whether the first version number in `output` is `minimum` or later. */
const atLeast = (minimum) => (output) =>
  (/\d+\.\d+\.\d+/.exec(output)?.[0] ?? "0").localeCompare(minimum, "en", { numeric: true }) >= 0;

const SERVERS = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];

const fromKubernetes = (binary) =>
  go({
    module: "kubernetes",
    main: `k8s.io/kubernetes/cmd/${binary}`,
    binary,
    ldflags: Object.entries({ gitVersion: "v1.37.3", gitMajor: "1", gitMinor: "37" })
      .map(([name, value]) => `-X k8s.io/component-base/version.${name}=${value}`)
      .join(" "),
    // Debug information only slows the build.
    flags: ["-gcflags=all=-dwarf=false"],
  });

const kubernetes = (version, differences) => ({
  version: "servers",
  binaries: SERVERS,
  suitable: (output) => output.includes(`v${version}.`),
  steps: [conda(`kubernetes-server=${version}`)],
  takes: "a minute",
  byHand: `${SERVERS.join(", ")} ${version}, in one folder`,
  ...differences,
});

/**
 * Every program that the tests, the demo and the benchmarks need.
 *
 * - `binaries`: all must stand in one folder. The first is run with `versionArgs` (default `--version`), and
 *   `suitable` judges its output, before a copy on PATH or in `alsoIn` is used.
 * - `steps`: fill a new prefix, leaving the binaries in its `bin`.
 * - `plugin`: the tool is a Pulumi plugin, linked under this name into each private PULUMI_HOME.
 * - `onDemand`: not installed ahead of a run, but by a test that asks for it, or by scripts/install-tools.js.
 */
export const TOOLS = {
  node: {
    version: "24",
    binaries: ["node", "npm"],
    suitable: atLeast("22.19.0"),
    steps: [conda("nodejs=24")],
    takes: "half a minute",
    byHand: "Node.js 22.19 or later",
  },
  // The scripts in the agent's pod are Python.
  python: {
    version: "3.12",
    binaries: ["python3"],
    suitable: atLeast("3.9.0"),
    steps: [conda("python=3.12")],
    takes: "half a minute",
    byHand: "Python 3.9 or later",
  },
  "python-linters": {
    version: "1",
    binaries: ["ruff", "mypy"],
    steps: [conda("python=3.12", "pip"), pip("ruff==0.14.0", "mypy==1.18.2")],
    takes: "half a minute",
    byHand: "micromamba",
    onDemand: true,
  },
  actionlint: {
    version: "1.7.12",
    binaries: ["actionlint", "shellcheck"],
    suitable: atLeast("1.7.12"),
    steps: [conda("actionlint=1.7.12", "shellcheck")],
    takes: "a few seconds",
    byHand: "actionlint 1.7.12 or later and shellcheck, in one folder",
    onDemand: true,
  },
  // conda-forge's package lacks promtool. Later releases of Debian have that as a package of its own.
  prometheus: {
    version: "debian",
    binaries: ["prometheus", "promtool"],
    suitable: atLeast("2.34.0"),
    steps: [debian("prometheus", "promtool")],
    takes: "half a minute",
    byHand: "Prometheus 2.34 or later, with promtool in the same folder",
    onDemand: true,
  },
  // conda-forge has nothing newer than 1.34.
  "kubernetes-1.37": kubernetes("1.37", {
    steps: SERVERS.map(fromKubernetes),
    takes: "seven minutes",
  }),
  "kubernetes-1.34": kubernetes("1.34"),
  "kubernetes-1.30": kubernetes("1.30", { onDemand: KUBERNETES !== "1.30" }),
  kubectl: {
    version: "1.34",
    binaries: ["kubectl"],
    versionArgs: ["version", "--client"],
    suitable: atLeast("1.34.0"),
    steps: [conda("kubernetes-client=1.34")],
    takes: "a few seconds",
    byHand: "kubectl 1.34 or later",
  },
  // kuberc's policy on credential plugins came with 1.35.
  "kubectl-kuberc": {
    version: "1.37",
    binaries: ["kubectl"],
    versionArgs: ["version", "--client"],
    suitable: atLeast("1.37.0"),
    steps: [fromKubernetes("kubectl")],
    takes: "two minutes",
    byHand: "kubectl 1.37 or later",
    onDemand: true,
  },
  // For the real node. It may be three minor versions behind the API server.
  kubelet: {
    version: "1.34",
    binaries: ["kubelet"],
    suitable: (output) => output.includes("v1.34."),
    steps: [conda("kubernetes-node=1.34")],
    takes: "half a minute",
    byHand: "the kubelet 1.34",
    onDemand: true,
  },
  etcd: {
    version: "3.6.17",
    binaries: ["etcd"],
    // Older ones lack the watch progress that the API server relies on.
    suitable: atLeast("3.5.13"),
    steps: [go({ module: "etcd", main: "go.etcd.io/etcd/server/v3", binary: "etcd" })],
    takes: "a minute",
    byHand: "etcd 3.5.13 or later",
  },
  "pulumi-kubernetes": {
    version: PROVIDER,
    binaries: ["pulumi-resource-kubernetes"],
    plugin: `resource-kubernetes-v${PROVIDER}`,
    alsoIn: [path.join(os.homedir(), ".pulumi", "plugins", `resource-kubernetes-v${PROVIDER}`)],
    suitable: (output) => output.includes(PROVIDER),
    steps: [
      go({
        module: "pulumi",
        main: ".",
        binary: "pulumi-resource-kubernetes",
        ldflags: `-X github.com/pulumi/pulumi-kubernetes/provider/v4/pkg/version.Version=v${PROVIDER}`,
      }),
    ],
    takes: "nine minutes",
    byHand: `the provider, with \`pulumi plugin install resource kubernetes ${PROVIDER}\``,
  },
  pulumi: {
    version: PULUMI,
    binaries: ["pulumi", "pulumi-language-nodejs"],
    versionArgs: ["version"],
    suitable: atLeast(PULUMI),
    steps: [
      go({
        module: "pulumi",
        main: "github.com/pulumi/pulumi/pkg/v3/cmd/pulumi",
        binary: "pulumi",
        ldflags: `-X github.com/pulumi/pulumi/sdk/v3/go/common/version.Version=v${PULUMI}`,
      }),
      go({
        module: "language-host",
        main: "github.com/pulumi/pulumi/sdk/v3/nodejs/cmd/pulumi-language-nodejs",
        binary: "pulumi-language-nodejs",
      }),
      copy("launchers"),
    ],
    takes: "two minutes",
    byHand: `the Pulumi CLI ${PULUMI} or later`,
  },
  "pulumi-yaml": {
    version: "1.25.0",
    binaries: ["pulumi-language-yaml"],
    plugin: "language-yaml-v1.25.0",
    steps: [
      go({
        module: "language-yaml",
        main: "github.com/pulumi/pulumi-yaml/cmd/pulumi-language-yaml",
        binary: "pulumi-language-yaml",
      }),
    ],
    takes: "a minute",
    byHand: "Go",
    onDemand: true,
  },
  "pulumi-python": {
    version: "3.125.0",
    binaries: ["pulumi-language-python", "pulumi-language-python-exec", "python"],
    plugin: "language-python-v3.125.0",
    steps: [
      conda("pulumi-sdk-python=3.125", "python=3.12", "pip", "setuptools", "wheel"),
      pip(`pulumi==${PULUMI}`, "parver==0.5"),
    ],
    takes: "a minute",
    byHand: "micromamba",
    onDemand: true,
  },
  "pulumi-go": {
    // An old host, from when it was part of the SDK's Go module. It runs programs, but cannot generate an SDK.
    version: "3.55.0",
    binaries: ["pulumi-language-go", "generate-go-sdk"],
    plugin: "language-go-v3.55.0",
    steps: [
      go({
        module: "language-go",
        main: "github.com/pulumi/pulumi/sdk/v3/go/pulumi-language-go",
        binary: "pulumi-language-go",
      }),
      go({ module: "pulumi", main: "./generate-go-sdk", binary: "generate-go-sdk" }),
    ],
    takes: "a minute",
    byHand: "Go",
    onDemand: true,
  },
};
