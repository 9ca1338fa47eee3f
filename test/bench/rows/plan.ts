import { readFileSync } from "node:fs";
import { parseAllDocuments } from "yaml";
import { startSandbox } from "../../sandbox/index.ts";
import { lacksSharedManifests, sharedManifest } from "../../support/shared.ts";
import { budget, claim, deployment } from "../../support/workloads.ts";
import { CLI, kubectl, measureInTurns } from "../measure.ts";
import { atMost, count, size, time, type Row } from "../result.ts";

const REPLICAS = 10;
const PER_NAMESPACE = 50;

const SOURCE = "apps/online-boutique.yaml";

/** The containers of a real application's first Deployment. */
function realContainers(): object[] {
  const objects = parseAllDocuments(readFileSync(sharedManifest(SOURCE), "utf8")).map((document) => document.toJS());
  return objects.find((object) => object?.kind === "Deployment").spec.template.spec.containers;
}

export const plan: Row = async function* ({ quick }) {
  if (lacksSharedManifests) return yield { what: "`plan`", ours: `skipped: ${SOURCE} is absent` };
  const pod = { containers: realContainers() };
  const workloads = quick ? 20 : 1000;
  const sandbox = await startSandbox({ nodes: quick ? 3 : 20 });
  try {
    // A namespace at a time, so that the kubelets' watch keeps up.
    for (let first = 0; first < workloads; first += PER_NAMESPACE) {
      const names = Array.from({ length: Math.min(PER_NAMESPACE, workloads) }, (_, index) => `app-${first + index}`);
      await sandbox.deploy(`team-${first / PER_NAMESPACE}`, [
        names.map((name, index) =>
          deployment(name, { replicas: REPLICAS, pod, claim: index % 10 === 1 ? name : undefined }),
        ),
        names.filter((_, index) => index % 10 === 0).map((name) => budget(name, { maxUnavailable: 1 })),
        names.filter((_, index) => index % 10 === 1).map((name) => claim(name, "ReadWriteMany")),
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
