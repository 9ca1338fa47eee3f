import { editBorrowed } from "../../cluster/borrow.ts";
import { type Clock, sleep } from "../../model/clock.ts";
import { type Cluster, type Query, RESOURCES, type ResourceType } from "../../model/cluster.ts";
import { SECOND } from "../../model/duration.ts";
import { messageOf } from "../../model/errors.ts";
import { AGENT_CONFIG, CONTROLLER_APP } from "../../model/installation.ts";
import type { ConfigMap, KubeObject } from "../../model/kubernetes.ts";
import { FILE_TRIAL_PREFIX, PART_LABEL, ROLLOUT_LABEL } from "../../model/names.ts";
import { type PolicySpec, policyType } from "../../model/security-policy/flatten.ts";
import { VISIBILITY_ANNOTATION } from "../../model/security-policy/namespace-settings.ts";
import { reachesNamespace, type SelectingPolicy } from "../../model/security-policy/selects.ts";
import { itemsOf } from "../agents.ts";
import { auditedKinds, isAuto, visibilityOf, wantedVisibility, WIDENED_ANNOTATION } from "../audit-visibility.ts";
import { log } from "./log.ts";

const TICK = SECOND / 2;
const RETRY = 30 * SECOND;
const WRITES_AT_ONCE = 8;

type Need = SelectingPolicy & { kinds: string[] };
type Decide = (namespace: KubeObject) => string | undefined;

/** A rollout's trial turns on what it needs by itself. Whoever runs `trial FILE` may lack the right. */
function needOf({ metadata: { namespace, labels = {} }, spec = {} }: KubeObject & { spec?: PolicySpec }): Need {
  const isLeftAlone = labels[PART_LABEL] === "trial" && !labels[ROLLOUT_LABEL]?.startsWith(FILE_TRIAL_PREFIX);
  return { metadata: { namespace }, spec: { selector: spec.selector }, kinds: isLeftAlone ? [] : auditedKinds(spec) };
}

function slimNamespace({ metadata: { name, uid, annotations = {} } }: KubeObject): KubeObject {
  const kept = Object.entries(annotations).filter(([key]) => [VISIBILITY_ANNOTATION, WIDENED_ANNOTATION].includes(key));
  return { metadata: { name, uid, annotations: Object.fromEntries(kept) } };
}

/** Keeps on, in each namespace, the visibility that its Audit rules need. Every replica does, and they agree. */
export class VisibilityKeeper {
  readonly #cluster: Cluster;
  readonly #clock: Clock;
  readonly #home: string;
  #isDue = false;
  #isStopped = false;
  #writes: Promise<unknown> = Promise.resolve();

  constructor(cluster: Cluster, clock: Clock, home: string) {
    this.#cluster = cluster;
    this.#clock = clock;
    this.#home = home;
  }

  /** It has watches of its own, so that no fault here reaches the webhook. */
  async follow(): Promise<void> {
    while (!this.#isStopped) {
      const stops: (() => void)[] = [];
      const error = await this.#keep(stops).catch((cause: unknown) => cause);
      for (const stop of stops) stop();
      if (this.#isStopped) return;
      log("error", "cannot keep the visibility that Audit rules need", { error: messageOf(error) });
      await sleep(this.#clock, RETRY);
    }
  }

  /** If the controller is being removed, and not replaced, it takes back all that it has written. */
  async stop(): Promise<void> {
    this.#isStopped = true;
    await this.#writes;
    const own = await this.#cluster.get(RESOURCES.Deployment, { namespace: this.#home, name: CONTROLLER_APP });
    if (own && !own.metadata.deletionTimestamp) return;
    const namespaces = await this.#cluster.list(RESOURCES.Namespace, {}, slimNamespace);
    await this.#write(namespaces, (namespace) =>
      isAuto(visibilityOf(namespace)) ? undefined : visibilityOf(namespace),
    );
  }

  /** Resolves with the error that ended a watch. */
  async #keep(stops: (() => void)[]): Promise<Error | undefined> {
    let lost: Error | undefined;
    const mirror = async <T extends KubeObject, Kept>(type: ResourceType, query: Query, keep: (object: T) => Kept) => {
      const items = new Map<string, Kept>();
      const stop = await this.#cluster.watch<T>(type, query, {
        set: (object) => void (items.set(object.metadata.uid, keep(object)), (this.#isDue = true)),
        delete: (uid) => void (items.delete(uid), (this.#isDue = true)),
        fail: (error) => void (lost = error),
      });
      stops.push(stop);
      return items;
    };
    const named = { namespace: this.#home, fieldSelector: `metadata.name=${AGENT_CONFIG}` };
    const configs = await mirror(RESOURCES.ConfigMap, named, ({ data }: ConfigMap) => data ?? {});
    const namespaced = await mirror(policyType("KubeArmorPolicy"), {}, needOf);
    const clusterWide = await mirror(policyType("KubeArmorClusterPolicy"), {}, needOf);
    const namespaces = await mirror(RESOURCES.Namespace, {}, slimNamespace);
    for (let retryAt = Infinity; !lost && !this.#isStopped; await sleep(this.#clock, TICK)) {
      const [config] = configs.values();
      if (!config || (!this.#isDue && this.#clock.now() < retryAt)) continue;
      this.#isDue = false;
      const written = this.#write(
        [...namespaces.values()],
        decider(config, [...namespaced.values(), ...clusterWide.values()]),
      );
      this.#writes = written;
      retryAt = (await written) ? Infinity : this.#clock.now() + RETRY;
    }
    return lost;
  }

  /** Whether all were written. One that refuses holds up no other. */
  async #write(namespaces: KubeObject[], decide: Decide): Promise<boolean> {
    const patchOf = (namespace: KubeObject): { metadata: object } | undefined => {
      const wanted = decide(namespace);
      if (wanted === visibilityOf(namespace)) return undefined;
      return { metadata: { annotations: { [VISIBILITY_ANNOTATION]: wanted ?? null } } };
    };
    let failures = 0;
    const queue = namespaces.filter(patchOf).values();
    const work = async (): Promise<void> => {
      for (const { metadata } of queue) {
        await editBorrowed(this.#cluster, RESOURCES.Namespace, { name: metadata.name }, patchOf).catch(
          (error: unknown) => {
            if (failures++ === 0)
              log("warn", "cannot set a visibility", { namespace: metadata.name, error: messageOf(error) });
          },
        );
      }
    };
    await Promise.all(Array.from({ length: WRITES_AT_ONCE }, work));
    return failures === 0;
  }
}

function decider({ visibility = "", untrackedNs = "" }: Record<string, string>, all: Need[]): Decide {
  const [general, untracked] = [itemsOf(visibility), itemsOf(untrackedNs)];
  const lacking = all.filter(({ kinds }) => kinds.some((kind) => !general.includes(kind)));
  const byNamespace = Map.groupBy(lacking, ({ metadata }) => metadata.namespace);
  return (namespace) => {
    const { name } = namespace.metadata;
    const near = untracked.includes(name) ? [] : [name, undefined].flatMap((key) => byNamespace.get(key) ?? []);
    const needed = near.filter((policy) => reachesNamespace(policy, name)).flatMap(({ kinds }) => kinds);
    return wantedVisibility(namespace, general, needed);
  };
}
