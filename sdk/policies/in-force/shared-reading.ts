import { Fleet, type FleetObjects } from "../../fleet/fleet.ts";
import { slimNode, slimObject, slimPod } from "../../fleet/slim.ts";
import { AGENT_DEFAULTS, readAgentConfig } from "../../kubearmor/agent-config.ts";
import { AGENTS } from "../../kubearmor/agents.ts";
import { AgentNodes } from "../../kubearmor/injection/nodes.ts";
import { listPolicies, type StoredPolicy } from "../../kubearmor/install/installed.ts";
import { cached } from "../../model/cached.ts";
import type { Clock } from "../../model/clock.ts";
import { type Cluster, type Query, RESOURCES } from "../../model/cluster.ts";
import { coalesced } from "../../model/coalesced.ts";
import type { Pod } from "../../model/kubernetes.ts";
import { KUBEARMOR_APP_LABEL } from "../../model/names.ts";
import { RECEIPT_ANNOTATION } from "../../model/receipt.ts";
import { type PolicyObject, policyType } from "../../model/security-policy/flatten.ts";
import { Evidence } from "./evidence.ts";

/** Past this many namespaces, one watch of the whole cluster is cheaper. */
const MOST_WATCHES = 3;
/** Past this many policies at once, so is one list of them all. */
const MOST_GETS = 10;
const EVERYWHERE = "";

type PolicyRef = Pick<PolicyObject, "kind" | "metadata">;

const keyOf = ({ kind, metadata }: PolicyRef): string => [kind, metadata.namespace, metadata.name].join("/");

const SLIM = { Pod: slimPod, Node: slimNode, DaemonSet: slimObject };

/**
 * One reading of a cluster for any number of policies. Each part is watched from when a policy first needs it, until
 * the client is closed.
 */
export class SharedReading {
  readonly cluster: Cluster;
  readonly clock: Clock;
  readonly #fleet = new Fleet();
  readonly #podWatches = new Map<string, Promise<void>>();
  readonly #asked: PolicyRef[] = [];
  readonly #readAsked = coalesced(() => this.#readPolicies(this.#asked.splice(0)));
  #evidence?: Promise<Evidence | undefined>;
  #serverOffset = 0;
  #failure?: Error;

  constructor(cluster: Cluster, clock: Clock) {
    this.cluster = cluster;
    this.clock = clock;
  }

  get hasReadPods(): boolean {
    return this.#podWatches.size > 0;
  }

  serverNow(): number {
    return this.clock.now() + this.#serverOffset;
  }

  /** Undefined where no node writes receipts. */
  evidence(): Promise<Evidence | undefined> {
    return (this.#evidence ??= this.#watchAgents());
  }

  /** By a fresh read. */
  async policy(ref: PolicyRef): Promise<StoredPolicy | undefined> {
    this.#asked.push(ref);
    return (await this.#readAsked()).get(keyOf(ref));
  }

  /** As they are now, in one namespace or in all. It rejects if any watch has ended. */
  async pods(namespace: string | undefined): Promise<Pod[]> {
    const watches = this.#podWatches;
    const isAlone = namespace && (watches.has(namespace) || (watches.size < MOST_WATCHES && !watches.has(EVERYWHERE)));
    const query = { namespace: isAlone ? namespace : undefined, labelSelector: `!${KUBEARMOR_APP_LABEL}` };
    await cached(watches, query.namespace ?? EVERYWHERE, () => this.#watch("Pod", query));
    if (this.#failure) throw this.#failure;
    return namespace ? this.#fleet.within("Pod", namespace) : [...this.#fleet.all("Pod")];
  }

  async #readPolicies(refs: PolicyRef[]): Promise<Map<string, StoredPolicy>> {
    const get = async ({ kind, metadata }: PolicyRef): Promise<StoredPolicy[]> => {
      const stored = await this.cluster.get<StoredPolicy>(policyType(kind), metadata);
      return stored ? [{ ...stored, kind }] : [];
    };
    const found =
      refs.length > MOST_GETS ? await listPolicies(this.cluster) : (await Promise.all(refs.map(get))).flat();
    return new Map(found.map((policy) => [keyOf(policy), policy]));
  }

  async #watchAgents(): Promise<Evidence | undefined> {
    const fleet = this.#fleet;
    await this.#watch("Pod", AGENTS);
    if (fleet.all("Pod").every(({ metadata }) => metadata.annotations?.[RECEIPT_ANNOTATION] === undefined)) return;
    const [config = AGENT_DEFAULTS, serverTime] = await Promise.all([
      readAgentConfig(this.cluster),
      this.cluster.serverTime(),
      this.#watch("Node", {}),
      this.#watch("DaemonSet", AGENTS),
    ]);
    this.#serverOffset = serverTime - this.clock.now();
    const evidence = new Evidence(new AgentNodes(fleet), config, () => this.serverNow());
    return fleet.all("Node").some(({ metadata }) => evidence.receipts.writesReceipts(metadata.name))
      ? evidence
      : undefined;
  }

  async #watch<Kind extends keyof typeof SLIM>(kind: Kind, query: Query): Promise<void> {
    const slim = SLIM[kind] as (object: FleetObjects[Kind]) => FleetObjects[Kind];
    await this.cluster.watch<FleetObjects[Kind]>(RESOURCES[kind], query, {
      set: (object) => this.#fleet.set(kind, slim(object)),
      delete: (uid) => this.#fleet.delete(kind, uid),
      fail: (error) => (this.#failure = error),
    });
  }
}
