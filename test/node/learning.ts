/** Five workloads to learn, and what the agent's feed alone makes of them. */
import { withCluster } from "../../sdk/cluster/index.ts";
import { feedsOf } from "../../sdk/kubearmor/feeds/listener.ts";
import { nodeSource } from "../../sdk/kubearmor/feeds/sources.ts";
import { isDenial } from "../../sdk/model/alert.ts";
import { podPath } from "../sandbox/api.ts";
import { job } from "../support/workloads.ts";
import { application, DEBIAN_IMAGES, NODE_NAME, type RealNode } from "./harness/index.ts";
import { eventually } from "./scenario.ts";
import { SERVERS } from "./servers.ts";

const SCRIPT = `#!/bin/sh
set -e
id -u | tr -d '\\n' >/tmp/user
date +%Y | sort >/tmp/year
exec /app
`;

export const SCRIPTS = {
  apiVersion: "v1",
  kind: "ConfigMap",
  metadata: { name: "scripts" },
  data: { "start.sh": SCRIPT },
};

const SHELLED = application("shelled", {
  replicas: 1,
  container: {
    image: DEBIAN_IMAGES.app,
    command: ["/scripts/start.sh"],
    volumeMounts: [{ name: "scripts", mountPath: "/scripts" }],
    lifecycle: { preStop: { exec: { command: ["sh", "-c", "sync /tmp; echo drained >/proc/1/fd/1"] } } },
  },
  pod: { volumes: [{ name: "scripts", configMap: { name: "scripts", defaultMode: 0o755 } }] },
});

export const SERVING = [...SERVERS, SHELLED];
export const NAMES: string[] = SERVING.map(({ metadata }) => metadata.name);

const jobSpec = (script: string) =>
  job("report", { container: { image: DEBIAN_IMAGES.app, command: ["sh", "-ec", script] }, spec: { backoffLimit: 0 } })
    .spec;

const REPORT = "ls /etc | wc -l; tar -czf /tmp/etc.tgz -C / etc/apt";

/** Its runs are started by hand. */
export const CRON_JOB = {
  apiVersion: "batch/v1",
  kind: "CronJob",
  metadata: { name: "report" },
  spec: { schedule: "0 0 1 1 *", suspend: true, jobTemplate: { spec: jobSpec(REPORT) } },
};

let runs = 0;

/** Resolves with the log of a run that has succeeded. */
export async function runReport(node: RealNode, script = REPORT): Promise<string> {
  const name = `report-run-${++runs}`;
  await node.apply([{ apiVersion: "batch/v1", kind: "Job", metadata: { name }, spec: jobSpec(script) }], "shop");
  const pod = async () => (await node.pods("shop", `job-name=${name}`))[0];
  await eventually(async () => (await pod())?.status.phase).toMatch(/Succeeded|Failed/);
  const [ended, log] = [await pod(), await node.log(await pod(), "app")];
  if (ended.status.phase === "Failed") throw new Error(`${podPath(ended)} failed: ${log}`);
  return String(log);
}

/** Listens beside the product until `stop` is called. Each program is given as "workload path". */
export async function overhear({ kubeconfig }: RealNode, kernel: boolean) {
  const [byAgent, denied] = [new Set<string>(), new Set<string>()];
  const [ready, stopped] = [Promise.withResolvers<void>(), Promise.withResolvers<void>()];
  const listening = withCluster({ kubeconfig }, async (cluster) => {
    const feeds = await feedsOf(cluster, { kubeconfig })({
      onMissed: ({ detail }) => console.warn(detail),
      onAlert(alert) {
        const workload = (alert.pod ?? alert.kernel?.pods[0])?.split("-")[0];
        if (alert.namespace !== "shop") return;
        if (alert.kernel && isDenial(alert)) denied.add(`${workload} ${alert.target}`);
        if (alert.kernel || alert.operation !== "Process" || alert.result !== "Passed") return;
        for (const path of [alert.target, alert.resource.split(" ")[0]]) byAgent.add(`${workload} ${path}`);
      },
    });
    await feeds.listen(nodeSource(NODE_NAME), kernel ? ["logs", "alerts", "kernel"] : ["logs", "alerts"], {
      policies: [],
    });
    ready.resolve();
    await stopped.promise.finally(() => feeds.close());
  });
  await Promise.race([ready.promise, listening]);
  return { byAgent, denied, stop: () => (stopped.resolve(), listening) };
}

/** What a list that was made of all that the agent's feed told, and of nothing else, would deny and let in. */
export function besideFeed(app: string, learnt: Map<string, string | undefined>, byAgent: Set<string>): string {
  const told = [...byAgent].flatMap((each) => (each.startsWith(`${app} /`) ? each.slice(app.length + 1) : []));
  const ran = [...learnt].flatMap(([path, why]) => (why?.startsWith("run ") ? path : []));
  const some = (paths: string[]) => `${paths.length} (${paths.sort().join(" ")})`;
  return [
    `${app}: the learnt list has ${some(ran)}.`,
    `  A list of the agent's feed alone has ${told.length}. It lacks ${some(ran.filter((path) => !told.includes(path)))},`,
    `  and adds ${some(told.filter((path) => !ran.includes(path)))}.`,
  ].join("\n");
}
