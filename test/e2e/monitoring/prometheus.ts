/** A real Prometheus, and a stand-in for its operator, which turns a PodMonitor and a PrometheusRule into its files. */
import { writeFileSync } from "node:fs";
import path from "node:path";
import { ensureTool } from "../../../scripts/toolchain/install.js";
import { matchesSelector } from "../../../sdk/model/selector.ts";
import type { ContainerContext } from "../../sandbox/containers.ts";
import type { Sandbox } from "../../sandbox/index.ts";
import { answersOk, flagValue } from "../../sandbox/own-controller.ts";
import { reservePorts } from "../../sandbox/ports.ts";
import { startProcess, temporaryDirectory } from "../../support/processes.ts";
import { waitFor } from "../../support/wait.ts";

const GROUP = "monitoring.coreos.com";
const PLURALS = { PodMonitor: "podmonitors", PrometheusRule: "prometheusrules" };

export const OPERATOR_CRDS = Object.entries(PLURALS).map(([kind, plural]) => {
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  const versions = [{ name: "v1", served: true, storage: true, schema }];
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `${plural}.${GROUP}` },
    spec: { group: GROUP, scope: "Namespaced", names: { kind, plural }, versions },
  };
});

export interface Listener {
  context: ContainerContext;
  /** The port on which the container believes that it serves its metrics, and the one on loopback that does. */
  containerPort: number;
  port: number;
}

/** Runs the monitor's own command under its own account, and notes where it and the controller serve their metrics. */
export function runMonitors(sandbox: Sandbox): Listener[] {
  const listeners: Listener[] = [];
  sandbox.kubelets.runners.unshift((context) => {
    const { name, args } = context.container;
    const flag = { manager: "--health-port", monitor: "--port" }[name as string];
    if (!flag) return undefined;
    const ports = context.ports();
    context.ports = () => ports;
    return ports.then(async ([, port]) => {
      listeners.push({ context, containerPort: Number(flagValue(args, flag)), port });
      if (name !== "monitor") return;
      await context.runCommand({ args: (own) => [...own, `--port=${port}`, "--bind-address=127.0.0.1"] });
      await context.probe(() => answersOk(port, context.container.readinessProbe.httpGet.path));
    });
  });
  return listeners;
}

function scrapeConfigs({ spec }: any, listeners: Listener[]): object[] {
  const selected = listeners.filter(({ context }) => matchesSelector(spec.selector, context.pod.metadata.labels));
  return spec.podMetricsEndpoints.map(({ port: name, honorLabels }: any) => ({
    job_name: name,
    honor_labels: honorLabels,
    static_configs: selected
      .filter(({ context, containerPort }) =>
        context.container.ports.some((each: any) => each.name === name && each.containerPort === containerPort),
      )
      .map(({ context: { pod, container }, port }) => ({
        targets: [`127.0.0.1:${port}`],
        labels: {
          job: pod.metadata.labels[spec.jobLabel],
          namespace: pod.metadata.namespace,
          pod: pod.metadata.name,
          container: container.name,
        },
      })),
  }));
}

/** It takes the objects that have `labelSelector`. Its rules fire at once, where the real ones wait for minutes. */
export async function startPrometheus(sandbox: Sandbox, listeners: Listener[], labelSelector: string) {
  const [[podMonitor], [{ spec }]]: any = await Promise.all(
    Object.values(PLURALS).map((plural) =>
      sandbox.api.list(`/apis/${GROUP}/v1/${plural}?labelSelector=${labelSelector}`),
    ),
  );
  const cwd = temporaryDirectory("prometheus");
  const files = {
    "rules.json": JSON.stringify(spec),
    "at-once.json": JSON.stringify(spec, (key, value) => (key === "for" ? undefined : value)),
    "config.json": JSON.stringify({
      global: { scrape_interval: "500ms", evaluation_interval: "500ms" },
      rule_files: ["at-once.json"],
      scrape_configs: scrapeConfigs(podMonitor, listeners),
    }),
  };
  for (const [name, contents] of Object.entries(files)) writeFileSync(path.join(cwd, name), contents);

  const bin = await ensureTool("prometheus");
  const { ports, release } = await reservePorts();
  const address = `127.0.0.1:${ports[0]}`;
  const flags = ["--config.file=config.json", "--storage.tsdb.path=data", `--web.listen-address=${address}`];
  const server = startProcess(path.join(bin, "prometheus"), flags, { cwd });
  await waitFor(
    () => `Prometheus: ${server.output()}`,
    () => answersOk(ports[0], "/-/ready"),
  );

  async function get(page: string) {
    const { status, data, error } = (await (await fetch(`http://${address}/api/v1/${page}`)).json()) as any;
    if (status !== "success") throw new Error(error);
    return data;
  }
  return {
    rules: spec.groups.flatMap(({ rules }: any) => rules) as any[],
    query: async (expr: string): Promise<any[]> => (await get(`query?query=${encodeURIComponent(expr)}`)).result,
    firing: async (): Promise<any[]> => (await get("alerts")).alerts.filter(({ state }: any) => state === "firing"),
    /** Runs a shell command, with `promtool` on PATH, in the folder of rules.json. */
    shell: (command: string, env = {}) =>
      startProcess("sh", ["-c", command], { cwd, env: { PATH: `${bin}:${process.env.PATH}`, ...env } }).exited,
    stop: () => server.kill().finally(release),
  };
}
