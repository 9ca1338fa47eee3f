import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { sleep, type Clock } from "../../model/clock.ts";
import { RESOURCES, type Cluster, type ObjectRef, type WriteOptions } from "../../model/cluster.ts";
import { digest } from "../../model/digest.ts";
import { SECOND } from "../../model/duration.ts";
import { isApiError } from "../../model/errors.ts";
import type { KubeObject } from "../../model/kubernetes.ts";
import { LEASE } from "../../model/names.ts";

const DURATION = 15 * SECOND;
const RENEW_EVERY = 4 * SECOND;
/** Short of the duration, to allow for the server's clock being read in whole seconds. */
const TRUSTED_FOR = 12 * SECOND;
const RETRY_EVERY = SECOND;

export interface LeaseObject extends KubeObject {
  spec?: { holderIdentity?: string; renewTime?: string; leaseDurationSeconds?: number };
}

export class LeaseLostError extends Error {
  override readonly name = "LeaseLostError";
}

/** Times in the Lease are by the server's clock, so that machines need not agree on theirs. */
function holderOf(lease: LeaseObject | undefined, serverTime: number): string | undefined {
  const { holderIdentity, renewTime = "", leaseDurationSeconds = 0 } = lease?.spec ?? {};
  const live = Date.parse(renewTime) + leaseDurationSeconds * SECOND > serverTime;
  return live && holderIdentity ? holderIdentity : undefined;
}

/** A Lease that keeps apart only the runs of this name. */
export function ownLease(name: string): ObjectRef {
  return { ...LEASE, name: `${LEASE.name}-${digest(name).slice(0, 8)}` };
}

/** Who is carrying out the run of this name, if anybody is. */
export async function runnerOf(cluster: Cluster, name: string, ref: ObjectRef = LEASE): Promise<string | undefined> {
  const holder = holderOf(await cluster.get<LeaseObject>(RESOURCES.Lease, ref), await cluster.serverTime());
  return holder?.startsWith(`${name} on `) ? holder : undefined;
}

/** A Lease, which keeps runs apart. All share one for their stages, so that harm has one change to blame. */
export class Lease {
  readonly #cluster: Cluster;
  readonly #clock: Clock;
  readonly #ref: ObjectRef;
  readonly #onLost: (error: Error) => void;
  readonly #identity: string;
  #resourceVersion?: string;
  #serverOffset = 0;
  #trustedUntil = -Infinity;
  #renewal?: Promise<void>;
  #cancelRenewal?: () => void;
  #ended?: Error;

  /** `onLost` is called when the Lease can no longer be renewed. */
  constructor(
    { cluster, clock, name }: { cluster: Cluster; clock: Clock; name: string },
    ref: ObjectRef,
    onLost: (error: Error) => void,
  ) {
    this.#ref = ref;
    this.#onLost = onLost;
    this.#cluster = cluster;
    this.#clock = clock;
    this.#identity = `${name} on ${hostname()}, process ${process.pid} (${randomUUID().slice(0, 8)})`;
  }

  /** Waits for the Lease for as long as `keepWaiting`, which is told the holder, says so. */
  async acquire(keepWaiting: (holder: string) => boolean): Promise<boolean> {
    for (;;) {
      const lease = await this.#cluster.get<LeaseObject>(RESOURCES.Lease, this.#ref);
      const serverTime = await this.#cluster.serverTime();
      this.#serverOffset = serverTime - this.#clock.now();
      const holder = holderOf(lease, serverTime);
      if (holder === undefined || holder === this.#identity) {
        this.#resourceVersion = lease?.metadata.resourceVersion;
        if (await this.#write()) return true;
      } else if (!keepWaiting(holder)) {
        return false;
      }
      await sleep(this.#clock, RETRY_EVERY);
    }
  }

  /** The same cluster, whose writes wait until the Lease is surely held, and fail once it is lost. */
  fence(): Cluster {
    const cluster = this.#cluster;
    const hold = async (): Promise<void> => {
      while (!this.#ended && this.#clock.now() >= this.#trustedUntil) await this.#renew();
      if (this.#ended) throw this.#ended;
    };
    // A write can be retried for minutes, and another run may have the Lease by then.
    const fenced = async <Options extends WriteOptions>(options?: Options): Promise<Options> => {
      await hold();
      const reconfirm = (): Promise<void> => hold().then(options?.reconfirm).then(hold);
      return { ...options, reconfirm } as Options;
    };
    return {
      get: (...args) => cluster.get(...args),
      list: (...args) => cluster.list(...args),
      exists: (...args) => cluster.exists(...args),
      listNames: (...args) => cluster.listNames(...args),
      watch: (...args) => cluster.watch(...args),
      dryRunBinding: (...args) => cluster.dryRunBinding(...args),
      readLog: (...args) => cluster.readLog(...args),
      resolve: (...args) => cluster.resolve(...args),
      serverTime: () => cluster.serverTime(),
      serverVersion: () => cluster.serverVersion(),
      checkReady: () => cluster.checkReady(),
      close: () => cluster.close(),
      create: async (type, object, options) => cluster.create(type, object, await fenced(options)),
      patch: async (type, ref, patch, options) => cluster.patch(type, ref, patch, await fenced(options)),
      delete: async (type, ref, conditions, options) => cluster.delete(type, ref, conditions, await fenced(options)),
      evict: async (pod, options) => cluster.evict(pod, await fenced(options)),
    };
  }

  /** A Lease that cannot be deleted expires, so this never fails, nor waits for longer than that would take. */
  async release(): Promise<void> {
    const held = !this.#ended;
    this.#ended ??= new LeaseLostError("The run has ended.");
    this.#cancelRenewal?.();
    if (!held) return;
    const remove = async (): Promise<void> => {
      await this.#renewal;
      await this.#cluster.delete(RESOURCES.Lease, this.#ref, { resourceVersion: this.#resourceVersion });
    };
    await new Promise<void>((resolve) => {
      const cancel = this.#clock.after(DURATION, resolve);
      void remove()
        .catch(() => undefined)
        .finally(cancel)
        .then(resolve);
    });
  }

  /** False when somebody else wrote first. */
  async #write(): Promise<boolean> {
    const cluster = this.#cluster;
    const resourceVersion = this.#resourceVersion;
    const sentAt = this.#clock.now();
    const renewTime = new Date(sentAt + this.#serverOffset).toISOString().replace("Z", "000Z");
    const spec = { holderIdentity: this.#identity, leaseDurationSeconds: DURATION / SECOND, renewTime };
    try {
      const lease = await (resourceVersion === undefined
        ? cluster.create(RESOURCES.Lease, { metadata: this.#ref, spec })
        : cluster.patch(RESOURCES.Lease, this.#ref, { metadata: { resourceVersion }, spec }));
      this.#resourceVersion = lease.metadata.resourceVersion;
    } catch (error) {
      if (resourceVersion !== undefined && isApiError(error, 404)) return false;
      if (!isApiError(error, 409)) throw error;
      if (!(await this.#hasLanded(renewTime))) return false;
    }
    this.#trustedUntil = sentAt + TRUSTED_FOR;
    this.#cancelRenewal?.();
    if (!this.#ended) this.#cancelRenewal = this.#clock.after(RENEW_EVERY, () => void this.#renew());
    return true;
  }

  /** Our own first attempt may have landed, and its answer been lost. */
  async #hasLanded(renewTime: string): Promise<boolean> {
    const lease = await this.#cluster.get<LeaseObject>(RESOURCES.Lease, this.#ref);
    if (lease?.spec?.holderIdentity !== this.#identity || lease.spec.renewTime !== renewTime) return false;
    this.#resourceVersion = lease.metadata.resourceVersion;
    return true;
  }

  #renew(): Promise<void> {
    this.#renewal ??= this.#writeUnlessLost()
      .catch((error: Error) => {
        if (this.#ended) return;
        this.#ended = error;
        this.#onLost(error);
      })
      .finally(() => (this.#renewal = undefined));
    return this.#renewal;
  }

  async #writeUnlessLost(): Promise<void> {
    while (!(await this.#write())) {
      const lease = await this.#cluster.get<LeaseObject>(RESOURCES.Lease, this.#ref);
      const holder = lease?.spec?.holderIdentity;
      if (holder !== this.#identity) {
        const fate = holder ? `is now held by ${holder}` : "was deleted";
        throw new LeaseLostError(`The lease ${this.#ref.namespace}/${this.#ref.name} ${fate}.`);
      }
      this.#resourceVersion = lease?.metadata.resourceVersion;
    }
  }
}
