// A cluster with the nodes `aa` and `bpf`, and what the sidecar on `aa` has reported.
import type { Fleet } from "../../../sdk/fleet/fleet.ts";
import type { AgentConfig } from "../../../sdk/kubearmor/agent-config.ts";
import { type CoverageFacts, coverWorkloads } from "../../../sdk/kubearmor/coverage/workloads.ts";
import { AgentNodes } from "../../../sdk/kubearmor/injection/nodes.ts";
import { Receipts } from "../../../sdk/kubearmor/receipts.ts";
import { KERNEL_ANNOTATION, podKey } from "../../../sdk/model/enforcer.ts";
import { policyKey, profileKey, RECEIPT_ANNOTATION, type WrittenReceipt } from "../../../sdk/model/receipt.ts";
import { CONFIG, fleetOf, podPolicy } from "../policies/fixtures.ts";

export const NOW = Date.parse("2026-06-01T12:00:00Z");

export function factsOf(fleet: Fleet, config: AgentConfig = CONFIG, now = NOW): CoverageFacts {
  const nodes = new AgentNodes(fleet);
  return { nodes, config, installed: { forbidden: [] }, receipts: new Receipts(nodes, () => now) };
}

export function stored(spec: object, name = "p", metadata = {}): any {
  const policy = podPolicy(spec, "shop", name);
  return { ...policy, metadata: { ...policy.metadata, uid: `uid-${name}`, generation: 1, ...metadata } };
}

export interface Member {
  node?: string;
  labels?: Record<string, string>;
  metadata?: object;
  status?: object;
}

export interface Scene {
  /** The pods of shop/web: `web-0` and onwards. Each container has a profile of its own on `aa`. */
  pods?: Member[];
  containers?: string[];
  command?: string[];
  policies?: any[];
  /** The policies in a container's profile. By default, all. */
  loaded?: (pod: number, container: string) => any[];
  allowLists?: string[];
  /** Changes to the receipt. `null` is an agent that writes none, and "" one that has yet to. */
  receipt?: Partial<WrittenReceipt> | null | "";
  annotations?: Record<string, string>;
  config?: Partial<AgentConfig>;
}

export const uidOf = (pod: number): string => podKey(`uid-of-pod-web-${pod}`);
export const profileOf = (pod: number, container = "app"): string => `kubearmor-web-${pod}-${container}`;

function receiptIn({
  pods = [{}],
  containers = ["app"],
  policies = [],
  loaded = () => policies,
  ...scene
}: Scene): string {
  const bitsOf = (some: any[]): string =>
    some.reduce((bits, each) => bits + 2 ** policies.indexOf(each), 0).toString(16);
  const groups = pods.flatMap((_, pod) =>
    containers.map((container) => ({
      policies: bitsOf(loaded(pod, container)),
      allowLists: scene.allowLists,
      profiles: [profileKey(profileOf(pod, container))],
    })),
  );
  const keys = policies.map(({ metadata }) => policyKey(metadata));
  const receipt = { at: NOW / 1000, policies: keys, groups, seen: pods.map((_, pod) => uidOf(pod)) };
  return scene.receipt === "" ? "" : JSON.stringify({ ...receipt, ...scene.receipt });
}

export function sceneOf(scene: Scene): CoverageFacts {
  const { pods = [{}], containers = ["app"], annotations } = scene;
  const fleet = fleetOf({});
  fleet.set("Namespace", { metadata: { name: "shop", uid: "shop", annotations } });
  const [node, agent] = [fleet.node("aa")!, fleet.get("Pod", "kubearmor/agent-aa")!];
  node.metadata.annotations = { [KERNEL_ANNOTATION]: '{"lost":[]}' };
  if (scene.receipt !== null) agent.metadata.annotations = { [RECEIPT_ANNOTATION]: receiptIn(scene) };

  const ownerReferences = [{ apiVersion: "batch/v1", kind: "Job", name: "web", uid: "web", controller: true }];
  pods.forEach(({ node = "aa", labels, metadata, status }, index) => {
    const confined = (name: string) => ({
      appArmorProfile: { type: "Localhost", localhostProfile: profileOf(index, name) },
    });
    fleet.set("Pod", {
      metadata: { namespace: "shop", name: `web-${index}`, uid: uidOf(index), labels, ownerReferences, ...metadata },
      spec: {
        nodeName: node,
        containers: containers.map((name) => ({
          name,
          command: scene.command,
          securityContext: node === "aa" ? confined(name) : undefined,
        })),
      },
      status: { phase: "Running", containerStatuses: containers.map((name) => ({ name, restartCount: 0 })), ...status },
    });
  });
  return factsOf(fleet, { ...CONFIG, ...scene.config });
}

export const webIn = (scene: Scene) =>
  coverWorkloads(sceneOf(scene), scene.policies ?? []).find(({ namespace }) => namespace === "shop")!;
