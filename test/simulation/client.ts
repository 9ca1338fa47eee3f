import { type Clock, sleep } from "../../sdk/model/clock.ts";
import type { Cluster, ObjectRef, PatchOptions, Query, ResourceType } from "../../sdk/model/cluster.ts";
import { RESOURCES } from "../../sdk/model/cluster.ts";
import { ApiError } from "../../sdk/model/errors.ts";
import type { Simulation } from "./index.ts";
import { PATCHES } from "./patch.ts";

export interface Request {
  verb: "get" | "list" | "watch" | "create" | "dry-run" | "patch" | "delete" | "evict";
  kind: string;
  ref?: ObjectRef;
}

const NEVER = new Promise<never>(() => {});

const isWrite = ({ verb, kind }: Request) =>
  ["create", "patch", "delete", "evict"].includes(verb) && !kind.startsWith("SelfSubject");

/** One process's view of the simulation: its connection to the API server, and its timers. */
export class Client implements Cluster {
  readonly clock: Clock;
  /** Resolves when the process is killed. From then on none of its timers fires and no request is answered. */
  readonly killed: Promise<undefined>;
  /** The process is killed as this write lands, before it hears the answer. Renewing the lease does not count. */
  killAtWrite = Infinity;
  writes = 0;
  #simulation: Simulation;
  #alive = true;
  #announceDeath: () => void;
  #watches = new Set<() => void>();

  constructor(simulation: Simulation) {
    this.#simulation = simulation;
    const { promise, resolve } = Promise.withResolvers<undefined>();
    this.killed = promise;
    this.#announceDeath = () => resolve(undefined);
    this.clock = {
      now: () => simulation.clock.now(),
      after: (ms, callback) => simulation.clock.after(ms, () => this.#alive && callback()),
    };
  }

  get openWatches() {
    return this.#watches.size;
  }

  kill() {
    this.#alive = false;
    void this.close();
    this.#announceDeath();
  }

  get({ kind }: ResourceType, ref: ObjectRef) {
    return this.#send({ verb: "get", kind, ref }, () => this.#simulation.store.get(kind, ref));
  }

  list({ kind }: ResourceType, query: Query = {}, keep = (item: any) => item) {
    return this.#send({ verb: "list", kind }, () => this.#simulation.store.all(kind).filter(matcher(query)).map(keep));
  }

  exists({ kind }: ResourceType, ref: ObjectRef) {
    return this.#send({ verb: "get", kind, ref }, () => this.#simulation.store.get(kind, ref) !== undefined);
  }

  listNames(type: ResourceType, namespace: string) {
    return this.list(type, { namespace }, ({ metadata }) => metadata.name);
  }

  /** Events keep their order within a watch, but one watch may be far behind another. */
  async watch({ kind }: ResourceType, query: Query, handler: any) {
    const { store, watchLagMs } = this.#simulation;
    const matches = matcher(query);
    return this.#send({ verb: "watch", kind }, () => {
      for (const object of store.all(kind).filter(matches)) handler.set(object);
      const pending: (() => void)[] = [];
      const unlisten = store.listen(kind, (object, before) => {
        if (object && matches(object)) pending.push(() => handler.set(object));
        else if (before && matches(before)) pending.push(() => handler.delete(before.metadata.uid));
        else return;
        // Whichever timer fires first delivers the oldest event, so the order holds whatever the lags.
        this.clock.after(watchLagMs(kind), () => this.#watches.has(stop) && deliver());
      });
      let next = 0;
      const deliver = () => {
        const event = pending[next];
        delete pending[next++];
        event();
      };
      const stop = () => {
        unlisten();
        this.#watches.delete(stop);
      };
      this.#watches.add(stop);
      return stop;
    });
  }

  create({ apiVersion, kind }: ResourceType, object: any, { dryRun = false } = {}) {
    const { store, webhook, allows } = this.#simulation;
    return this.#send({ verb: dryRun ? "dry-run" : "create", kind, ref: object.metadata }, () => {
      const typed = { apiVersion, kind, ...overTheWire(object) };
      if (kind === "SelfSubjectAccessReview") {
        return { ...typed, status: { allowed: allows(typed.spec.resourceAttributes) } };
      }
      if (kind === "SelfSubjectReview") return { ...typed, status: { userInfo: { username: "operator" } } };
      const admitted = kind === "Pod" ? webhook.admit({ ...typed, status: { phase: "Pending" } }) : typed;
      return dryRun ? admitted : store.create(admitted);
    });
  }

  /** Field ownership is not modelled; the sandbox tests it. */
  async patch({ apiVersion, kind }: ResourceType, ref: ObjectRef, body: object, options: PatchOptions = {}) {
    const { store, witness, patchHeldUpMs } = this.#simulation;
    const { type = "merge", dryRun = false, reconfirm } = options;
    const heldUp = dryRun ? 0 : patchHeldUpMs(kind);
    if (heldUp > 0) await sleep(this.clock, heldUp).then(reconfirm);
    return this.#send({ verb: dryRun ? "dry-run" : "patch", kind, ref }, () => {
      const patch = overTheWire(body);
      const before = store.get(kind, ref);
      if (type === "apply" && /^KubeArmor\w*Policy$/.test(kind)) {
        const metadata = before && { ...before.metadata, annotations: patch.metadata.annotations };
        return before
          ? store.update({ ...before, metadata, spec: patch.spec })
          : store.create({ apiVersion, kind, ...patch });
      }
      if (!before) throw new ApiError(404, `${kind} "${ref.name}" not found`);
      const isWhole = type === "apply" && kind === "DaemonSet";
      const patched = isWhole ? { ...before, spec: patch.spec } : PATCHES[type](before, patch);
      const object = patched.spec?.template ? this.#simulation.onUpdate(patched) : patched;
      checkPreconditions(before, object.metadata);
      if (kind === "Deployment") validateDeployment(object);
      if (dryRun) return object;
      witness.patched(object, before);
      return store.update(object);
    });
  }

  delete({ kind }: ResourceType, ref: ObjectRef, preconditions = {}) {
    const { store, witness } = this.#simulation;
    return this.#send({ verb: "delete", kind, ref }, () => {
      const object = store.get(kind, ref);
      if (!object) return;
      checkPreconditions(object, preconditions);
      witness.blaming("delete", () => store.delete(object));
    });
  }

  evict(pod: ObjectRef & { uid: string }) {
    const { disruption, witness } = this.#simulation;
    return this.#send({ verb: "evict", kind: "Pod", ref: pod }, () =>
      witness.blaming("evict", () => disruption.evict(pod)),
    );
  }

  /** The simulation has no Bindings, so its caller has the documented role, which may make none. */
  dryRunBinding(ref: ObjectRef) {
    return this.#send({ verb: "dry-run", kind: "Binding", ref }, () => {
      throw new ApiError(403, 'cannot create resource "pods/binding"');
    });
  }

  readLog(ref: ObjectRef, { lines }: { lines: number }) {
    const { store, logOf } = this.#simulation;
    return this.#send({ verb: "get", kind: "log", ref }, () => logOf(store.get("Pod", ref)).slice(-lines).join("\n"));
  }

  async resolve(apiVersion: string, kind: string) {
    if (Object.hasOwn(RESOURCES, kind)) return RESOURCES[kind];
    const isServed = this.#simulation.store.all(kind).some((object) => object.apiVersion === apiVersion);
    return isServed ? { apiVersion, kind, plural: `${kind.toLowerCase()}s` } : undefined;
  }

  serverTime() {
    return this.#send({ verb: "get", kind: "version" }, () => Date.parse(this.#simulation.store.timestamp()));
  }

  serverVersion() {
    return this.#send({ verb: "get", kind: "version" }, () => "v1.37.3");
  }

  checkReady() {
    return this.#send({ verb: "get", kind: "readyz" }, () => undefined);
  }

  async close() {
    for (const stop of this.#watches) stop();
  }

  async #send<T>(request: Request, serve: () => T): Promise<T> {
    const { latencyMs, witness } = this.#simulation;
    const travel = () => new Promise<void>((resolve) => this.clock.after(latencyMs / 2, resolve));
    await travel();
    if (!this.#alive) return NEVER;
    try {
      witness.requested(request, isWrite(request));
      this.#simulation.intercept(request);
      return serve();
    } finally {
      const isRenewal = request.kind === "Lease" && request.verb === "patch";
      if (isWrite(request) && !isRenewal && ++this.writes === this.killAtWrite) this.kill();
      await travel();
    }
  }
}

const overTheWire = (value: object) => JSON.parse(JSON.stringify(value));

function validateDeployment({ spec }: any) {
  if (spec.minReadySeconds >= spec.progressDeadlineSeconds) {
    throw new ApiError(422, "spec.progressDeadlineSeconds: must be greater than minReadySeconds");
  }
  if (spec.strategy?.type === "Recreate" && spec.strategy.rollingUpdate) {
    throw new ApiError(422, "spec.strategy.rollingUpdate: may not be specified when strategy `type` is 'Recreate'");
  }
}

function checkPreconditions({ metadata }: any, { uid, resourceVersion }: any) {
  if (
    (uid ?? metadata.uid) !== metadata.uid ||
    (resourceVersion ?? metadata.resourceVersion) !== metadata.resourceVersion
  ) {
    throw new ApiError(409, `"${metadata.name}" has been modified`);
  }
}

/** Selectors of the forms `key`, `!key`, `key=value` and `key!=value`. */
function matcher({ namespace, labelSelector = "", fieldSelector = "" }: Query) {
  const parse = (selector: string, read: (object: any, key: string) => unknown) =>
    selector
      .split(",")
      .filter(Boolean)
      .map((term) => {
        const [, not, key, operator, value] = /^(!?)([\w./-]+)(?:(!?=)=?([\w./-]*))?$/.exec(term) ?? [];
        if (!key) throw new Error(`The simulation cannot evaluate the selector ${term}`);
        return (object: any) =>
          operator
            ? (read(object, key) === value) === (operator === "=")
            : (read(object, key) === undefined) === Boolean(not);
      });
  const terms = [
    ...parse(labelSelector, (object, key) => object.metadata.labels?.[key]),
    ...parse(fieldSelector, (object, path) => path.split(".").reduce((value, key) => value?.[key], object)),
  ];
  return (object: any) =>
    (!namespace || object.metadata.namespace === namespace) && terms.every((term) => term(object));
}
