/** What a trial changes in the cluster so that the agents report: its Audit policies, and the namespaces' visibility. */
import { visibilityIn } from "../../kubearmor/agent-config.ts";
import { mapFew } from "../../model/async.ts";
import { cached } from "../../model/cached.ts";
import { isApiError } from "../../model/errors.ts";
import { PART_LABEL } from "../../model/names.ts";
import { type PolicyObject, policyType } from "../../model/security-policy/flatten.ts";
import { ROLLOUT_LABEL } from "../rollout/names.ts";
import { writeCopy } from "../rollout/objects.ts";
import { probePolicy } from "./probes.ts";
import type { TrialSetting } from "./setting.ts";
import { widenVisibility } from "./visibility.ts";

/** Every write must have landed before a failure leads to the removal of what was written. */
export async function writeAll<T>(items: T[], write: (item: T) => Promise<unknown>): Promise<void> {
  const errors: unknown[] = [];
  await mapFew(items, async (item) => errors.length > 0 || write(item).catch((error: unknown) => errors.push(error)));
  if (errors.length > 0) throw errors[0];
}

export class Audits {
  readonly copies: PolicyObject[];
  readonly #setting: TrialSetting;
  /** Since when all the copies have been in the cluster. */
  #since = Infinity;
  #deletions = 0;
  #stopWatches?: (() => void)[];
  #watchFailure?: Error;
  /** By "namespace kind". */
  readonly #visibleSince = new Map<string, number>();
  /** The namespaces that the caller may not patch. */
  readonly #forbidden = new Set<string>();
  /** By namespace: the kinds that its probes' policy audits. */
  readonly #probed = new Map<string, string[]>();

  constructor(setting: TrialSetting, copies: PolicyObject[]) {
    this.#setting = setting;
    this.copies = copies;
  }

  get since(): number {
    return this.#since;
  }

  /** Writes the copies: at first, and again once somebody has deleted one, as a tool that prunes may. */
  async write(): Promise<void> {
    if (this.#watchFailure) throw this.#watchFailure;
    if (this.#since < Infinity) return;
    if (!this.#stopWatches) await this.#watch();
    const deletions = this.#deletions;
    await writeAll(this.copies, (copy) => this.#write(copy));
    if (deletions === this.#deletions) this.#since = this.#setting.clock.now();
  }

  /** Our controller does it too, for an Audit rule, which serves a caller who may not. */
  async widen(name: string, kinds: string[]): Promise<void> {
    const { cluster, id, reach } = this.#setting;
    if (this.visibleSince(name, kinds) < Infinity || this.#forbidden.has(name)) return;
    await widenVisibility(cluster, { id, name, kinds, config: reach.config }).catch((error: unknown) => {
      if (!isApiError(error, 403)) throw error;
      this.#forbidden.add(name);
    });
  }

  /** Infinity while the namespace's visibility lacks one of the kinds. */
  visibleSince(namespace: string, kinds: string[]): number {
    const { clock, fleet, reach } = this.#setting;
    const visible = visibilityIn(fleet.namespace(namespace), { ...reach.config, declared: undefined });
    const times = kinds.map((kind) => {
      if (visible.includes(kind)) return cached(this.#visibleSince, `${namespace} ${kind}`, () => clock.now());
      this.#visibleSince.delete(`${namespace} ${kind}`);
      return Infinity;
    });
    return Math.max(...times);
  }

  /** Has the agents audit what a probe in this namespace does of these kinds. */
  async auditProbes(namespace: string, kinds: string[]): Promise<void> {
    const before = this.#probed.get(namespace) ?? [];
    const all = [...new Set([...before, ...kinds])];
    await this.widen(namespace, all);
    if (all.length === before.length) return;
    await this.#write(probePolicy(this.#setting.id, namespace, all));
    this.#probed.set(namespace, all);
  }

  close(): void {
    for (const stop of this.#stopWatches ?? []) stop();
  }

  /** A namespace that is yet to be made, or is being deleted, has nothing to hear. */
  async #write(policy: PolicyObject): Promise<void> {
    await writeCopy(this.#setting.cluster, this.#setting.id, "trial", policy).catch((error: unknown) => {
      if (!isApiError(error) || (error.code !== 404 && !error.causes.includes("NamespaceTerminating"))) throw error;
    });
  }

  async #watch(): Promise<void> {
    const { cluster, id } = this.#setting;
    const query = { labelSelector: `${ROLLOUT_LABEL}=${id},${PART_LABEL}=trial` };
    const onDelete = (): void => {
      this.#deletions += 1;
      this.#since = Infinity;
      this.#probed.clear();
    };
    const handler = { set: () => undefined, delete: onDelete, fail: (error: Error) => (this.#watchFailure = error) };
    const stops: (() => void)[] = (this.#stopWatches = []);
    for (const kind of new Set(["KubeArmorPolicy" as const, ...this.copies.map((copy) => copy.kind)])) {
      stops.push(await cluster.watch(policyType(kind), query, handler));
    }
  }
}
