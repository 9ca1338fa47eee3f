import { readFileSync } from "node:fs";
import { policyDefinition } from "../../../components/objects/crds.ts";
import { effectiveProfile } from "../../../sdk/kubearmor/injection/confinement.ts";
import { KERNEL_ANNOTATION, podKey } from "../../../sdk/model/enforcer.ts";
import { policyKinds } from "../../../sdk/model/installation.ts";
import { policyKey, profileKey, RECEIPT_ANNOTATION, type WrittenReceipt } from "../../../sdk/model/receipt.ts";
import { appliesTo } from "../../../sdk/model/security-policy/selects.ts";
import { LEAN_INSTALL, startSandbox, type Sandbox } from "../../sandbox/index.ts";
import { lacksSharedManifests } from "../../support/shared.ts";
import { deployLargeFleet, namespaceOf, REPLICAS, SOURCE } from "../large-fleet.ts";
import { CLI, kubectl, measureInTurns } from "../measure.ts";
import { atMost, count, size, time, type Row } from "../result.ts";

const GROUP = "security.kubearmor.com/v1";

/** One for every second workload. A tenth are cluster policies, which are compared with every workload. */
export function policyFor(index: number): object {
  const process = { matchPaths: ["apt", "dpkg", "curl", "wget", "nc"].map((name) => ({ path: `/usr/bin/${name}` })) };
  const [name, app] = [`policy-${index}`, `app-${2 * index}`];
  const inCluster = index % 10 === 0;
  const selector = inCluster
    ? { matchExpressions: [{ key: "label", operator: "In", values: [`app=${app}`] }] }
    : { matchLabels: { app } };
  return {
    apiVersion: GROUP,
    kind: inCluster ? "KubeArmorClusterPolicy" : "KubeArmorPolicy",
    metadata: inCluster ? { name } : { name, namespace: namespaceOf(2 * index) },
    spec: { selector, process, action: "Block" },
  };
}

/** What a sidecar would write for these pods. Twenty real ones would take the cores that are being measured. */
function receiptFor(pods: any[], policies: any[]): WrittenReceipt {
  const bitsOf = (pod): bigint =>
    policies.reduce(
      (bits, it, at) => (appliesTo(it, pod.metadata.namespace, pod) ? bits | (1n << BigInt(at)) : bits),
      0n,
    );
  const profilesOf = (pod): string[] =>
    pod.spec.containers.map((container) => profileKey(effectiveProfile(pod, container)!.replace("localhost/", "")));
  return {
    at: Math.floor(Date.now() / 1000),
    policies: policies.map(({ metadata }) => policyKey(metadata)),
    groups: [...Map.groupBy(pods, bitsOf)].map(([bits, members]) => ({
      policies: bits.toString(16),
      profiles: [...new Set(members.flatMap(profilesOf))],
    })),
    seen: pods.map(({ metadata }) => podKey(metadata.uid)),
  };
}

async function writeReceipts(sandbox: Sandbox): Promise<void> {
  const kinds = ["kubearmorpolicies", "kubearmorclusterpolicies"];
  const policies = (await Promise.all(kinds.map((kind) => sandbox.api.list(`/apis/${GROUP}/${kind}`)))).flat();
  const pods = sandbox.mirrors.pods.all().filter(({ metadata }) => metadata.namespace.startsWith("team-"));
  const podsOn = Map.groupBy(pods, ({ spec }: any) => spec.nodeName);
  for (const { metadata, spec } of sandbox.pods("kubearmor", "kubearmor")) {
    const annotations = { [RECEIPT_ANNOTATION]: JSON.stringify(receiptFor(podsOn.get(spec.nodeName) ?? [], policies)) };
    await sandbox.api.patch(`/api/v1/namespaces/kubearmor/pods/${metadata.name}`, { metadata: { annotations } });
    const report = { [KERNEL_ANNOTATION]: JSON.stringify({ lost: [] }) };
    await sandbox.api.patch(`/api/v1/nodes/${spec.nodeName}`, { metadata: { annotations: report } });
  }
}

async function seed(sandbox: Sandbox, workloads: number): Promise<void> {
  await sandbox.apply(policyKinds.map((kind) => policyDefinition(kind, "v1.7.4")));
  await sandbox.installKubeArmor(LEAN_INSTALL);
  await deployLargeFleet(sandbox, workloads);
  await sandbox.apply(Array.from({ length: workloads / 2 }, (_, index) => policyFor(index)));
  await writeReceipts(sandbox);
}

export const coverage: Row = async function* ({ quick }) {
  if (lacksSharedManifests) return yield { what: "`coverage`", ours: `skipped: ${SOURCE} is absent` };
  const workloads = quick ? 20 : 1000;
  const sandbox = await startSandbox({ nodes: quick ? 3 : 20 });
  try {
    await seed(sandbox, workloads);
    const [ours, peer] = await measureInTurns(3, [
      [...CLI, "coverage", "--json", `--kubeconfig=${sandbox.kubeconfig}`],
      [...(await kubectl(sandbox.kubeconfig)), "get", "pods", "-A", "-o", "json"],
    ]);
    const { confined, blocking } = JSON.parse(readFileSync(ours!.output, "utf8")).summary.levels;
    if (blocking !== workloads / 2 || confined !== workloads / 2) {
      throw new Error(`Of ${workloads} workloads, ${blocking} are blocking and ${confined} confined, not half each`);
    }

    const what = `\`coverage\` of ${count(workloads * REPLICAS)} pods and ${workloads / 2} policies`;
    const peerName = "`kubectl get pods -A -o json`";
    yield atMost(0.5, `${what}: time`, { ours: ours!.ms, peer: peer!.ms, peerName, format: time });
    yield { what: `${what}: peak memory`, ours: size(ours!.bytes), peer: `${peerName}: ${size(peer!.bytes)}` };
  } finally {
    await sandbox.stop();
  }
};
