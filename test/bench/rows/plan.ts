import { readFileSync } from "node:fs";
import { startSandbox } from "../../sandbox/index.ts";
import { budget, deployment } from "../../support/workloads.ts";
import { CLI, kubectl, measureInTurns } from "../measure.ts";
import { atMost, count, size, time, type Row } from "../result.ts";

const REPLICAS = 10;
const PER_NAMESPACE = 50;

/** About what a small service declares. */
const container = {
  ports: [{ name: "http", containerPort: 8080 }],
  env: Array.from({ length: 6 }, (_, index) => ({ name: `SETTING_${index}`, value: `service-${index}.internal:8080` })),
  resources: { requests: { cpu: "100m", memory: "64Mi" }, limits: { memory: "128Mi" } },
  readinessProbe: { httpGet: { path: "/ready", port: "http" } },
};

export const plan: Row = async function* ({ quick }) {
  const workloads = quick ? 20 : 1000;
  const sandbox = await startSandbox({ nodes: quick ? 3 : 20 });
  try {
    // A namespace at a time, so that the kubelets' watch keeps up.
    for (let first = 0; first < workloads; first += PER_NAMESPACE) {
      const names = Array.from({ length: Math.min(PER_NAMESPACE, workloads) }, (_, index) => `app-${first + index}`);
      await sandbox.deploy(`team-${first / PER_NAMESPACE}`, [
        names.map((name) => deployment(name, { replicas: REPLICAS, container })),
        names.filter((_, index) => index % 10 === 0).map((name) => budget(name, { maxUnavailable: 1 })),
      ]);
    }
    await sandbox.installKubeArmor();

    const [ours, peer] = await measureInTurns(3, [
      [...CLI, "plan", "--json", `--kubeconfig=${sandbox.kubeconfig}`],
      [...(await kubectl(sandbox.kubeconfig)), "get", "pods", "-A", "-o", "json"],
    ]);
    const report = JSON.parse(readFileSync(ours!.output, "utf8"));
    const planned = report.workloads.filter((it: any) => it.outcome === "planned" && it.namespace.startsWith("team-"));
    if (planned.length !== workloads) throw new Error(`Only ${planned.length} of ${workloads} workloads were planned`);

    const what = `\`plan\` of ${count(workloads * REPLICAS)} pods`;
    const peerName = "`kubectl get pods -A -o json`";
    yield atMost(0.5, `${what}: time`, { ours: ours!.ms, peer: peer!.ms, peerName, format: time });
    yield atMost(0.25, `${what}: peak memory`, { ours: ours!.bytes, peer: peer!.bytes, peerName, format: size });
  } finally {
    await sandbox.stop();
  }
};
