import { readFileSync } from "node:fs";
import { startSandbox } from "../../sandbox/index.ts";
import { lacksSharedManifests } from "../../support/shared.ts";
import { deployLargeFleet, REPLICAS, SOURCE } from "../large-fleet.ts";
import { CLI, kubectl, measureInTurns } from "../measure.ts";
import { atMost, count, size, time, type Row } from "../result.ts";

export const plan: Row = async function* ({ quick }) {
  if (lacksSharedManifests) return yield { what: "`plan`", ours: `skipped: ${SOURCE} is absent` };
  const workloads = quick ? 20 : 1000;
  const sandbox = await startSandbox({ nodes: quick ? 3 : 20 });
  try {
    await deployLargeFleet(sandbox, workloads);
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
