/** How much is blocked in a protected pod. A rule counts only once it is known to have reached the container. */
import { cached } from "../../model/cached.ts";
import { type Level, LEVELS } from "../../model/coverage.ts";
import { podKey } from "../../model/enforcer.ts";
import type { Container, Pod, PodSpec } from "../../model/kubernetes.ts";
import { OTHER_IMAGES_LABEL } from "../../model/names.ts";
import { policyKey } from "../../model/receipt.ts";
import type { Postures } from "../../model/security-policy/namespace-settings.ts";
import { type AgentConfig, posturesIn, visibilityIn } from "../agent-config.ts";
import { type Place, placeOf, whyIneffective } from "../ineffective.ts";
import { whyLeftToOperator } from "../injection/comparing-operators.ts";
import type { AgentNodes } from "../injection/nodes.ts";
import type { StoredPolicy } from "../install/installed.ts";
import type { Receipts } from "../receipts.ts";
import { BPF_MAP_ENTRIES, bpfEntries, fieldsOf } from "../unenforced.ts";
import { blockingLevel, type Effects, effectsOf, type Enforcer, isHeard, postureFor } from "./rules.ts";
import * as causes from "./shortfalls.ts";

export interface Standing {
  level: Level;
  causes: causes.Cause[];
}

/** The policies that have reached a container, and the postures under which their Allow lists block. */
interface Reached {
  effects: Effects[];
  allowLists: readonly string[];
  causes: causes.Cause[];
}

export const weakest = (levels: Level[]): Level => LEVELS.find((level) => levels.includes(level)) ?? "unconfined";

const nothing = (...why: causes.Cause[]): Reached => ({ effects: [], allowLists: [], causes: why });

const hasRunningContainer = ({ status }: Pod): boolean =>
  status?.containerStatuses?.some(({ state }) => !state?.waiting && !state?.terminated) ?? false;

const outlivedLists = (policies: StoredPolicy[]): causes.Cause[] =>
  policies.some(({ metadata }) => metadata.labels?.[OTHER_IMAGES_LABEL]) ? [causes.OTHER_IMAGES] : [];

export class Levels {
  readonly #nodes: AgentNodes;
  readonly #receipts: Receipts;
  readonly #config: AgentConfig;
  readonly #effects = { apparmor: new Map<StoredPolicy, Effects>(), bpf: new Map<StoredPolicy, Effects>() };
  readonly #entries = new WeakMap<StoredPolicy[], number>();

  constructor(nodes: AgentNodes, receipts: Receipts, config: AgentConfig) {
    this.#nodes = nodes;
    this.#receipts = receipts;
    this.#config = config;
  }

  /** `policies` are those that select the container, whose pod is protected. `template` is its workload's. */
  of(pod: Pod, container: Container, policies: StoredPolicy[], template?: PodSpec): Standing {
    const enforcer = this.#nodes.enforcerOf(pod.spec.nodeName) === "bpf" ? "bpf" : "apparmor";
    // An agent that has overlooked a pod does not audit it either.
    if (enforcer === "bpf" && policies.length > 0 && whyLeftToOperator(pod.metadata)) {
      return { level: "confined", causes: [causes.NO_RESYNC] };
    }
    const namespace = this.#nodes.fleet.namespace(pod.metadata.namespace ?? "");
    const postures = posturesIn(namespace, this.#config);
    const all = policies.map((policy) => this.#effectsOf(policy, enforcer));
    const reached =
      enforcer === "bpf" ? this.#assumed(policies, all, postures) : this.#received(pod, container, all, postures);
    const place = placeOf(container, template ?? pod.spec, enforcer);
    const blocking = blockingLevel({
      enforcer,
      denies: reached.effects.some(({ denials }) => denials.some((rule) => !whyIneffective(rule, place))),
      listed: reached.effects
        .flatMap(({ listed }) => listed)
        .filter((rule) => reached.allowLists.includes(postureFor(rule) ?? "")),
      anyProgram: reached.effects.some(({ anyProgram }) => anyProgram),
    });
    const why = [...reached.causes, ...(this.#isLoose(pod) ? [causes.LOOSE] : []), ...outlivedLists(policies)];
    if (blocking) return { level: blocking, causes: why };
    const idle = withoutBlocking(all, postures, visibilityIn(namespace, this.#config));
    return { level: idle.level, causes: [...why, ...ineffective(reached.effects, place), ...idle.causes] };
  }

  #effectsOf(policy: StoredPolicy, enforcer: Enforcer): Effects {
    return cached(this.#effects[enforcer], policy, () => effectsOf(policy, enforcer, this.#config.version));
  }

  /** BPF-LSM gives no receipts. An agent that is up stands in for them. */
  #assumed(policies: StoredPolicy[], effects: Effects[], postures: Postures): Reached {
    const entries = cached(this.#entries, policies, () => bpfEntries(effects.flatMap(({ enforced }) => enforced)));
    if (entries > BPF_MAP_ENTRIES) return nothing(causes.TOO_MANY_RULES);
    const allowLists = Object.entries(postures).flatMap(([kind, posture]) => (posture === "block" ? [kind] : []));
    return { effects, allowLists, causes: [] };
  }

  #received(pod: Pod, container: Container, all: Effects[], postures: Postures): Reached {
    const rules = this.#receipts.rulesOf(pod, container);
    if (rules.state === "conflict") return nothing(causes.CONFLICT);
    const due = all.filter(({ enforced }) => enforced.length > 0);
    if (due.length === 0) return nothing();
    if (rules.state !== "loaded") return nothing(rules.state === "awaited" ? causes.AWAITED : causes.NO_RECEIPT);
    // A container that has yet to start can start only under its profile.
    if (hasRunningContainer(pod) && !this.#receipts.isSeen(pod)) return nothing(causes.UNCONFIRMED);

    const refusals = this.#receipts.of(pod.spec.nodeName)?.refused ?? {};
    const isLoaded = ({ policy }: Effects): boolean => rules.policies.has(policyKey(policy.metadata));
    const whyMissing = ({ policy: { metadata } }: Effects): causes.Cause => {
      const message = refusals[policyKey(metadata)];
      return message === undefined ? causes.AWAITED : causes.refused(metadata.name, message);
    };
    const missing = due.filter((each) => !isLoaded(each));
    const effects = due.filter(isLoaded);
    // A posture has no version, so the receipt shows only by its effect that a change of it has arrived.
    const kinds = effects.flatMap(({ listed }) => listed.map(postureFor));
    const lags = kinds.some((kind) => kind && postures[kind] === "block" && !rules.allowLists.includes(kind));
    return {
      effects,
      allowLists: rules.allowLists,
      causes: [...missing.map(whyMissing), ...(lags ? [causes.AWAITED] : [])],
    };
  }

  #isLoose({ metadata, spec }: Pod): boolean {
    return this.#receipts.of(spec.nodeName)?.loose.includes(podKey(metadata.uid)) ?? false;
  }
}

function ineffective(effects: Effects[], place: Place): causes.Cause[] {
  return effects.flatMap(({ policy, denials: [first] }) => {
    const why = first && whyIneffective(first, place);
    return why ? [causes.ineffective(policy.metadata.name, first.field, why)] : [];
  });
}

/** The agent matches Audit rules itself, so they need no receipt. It also reports what an idle Allow list leaves out. */
function withoutBlocking(all: Effects[], postures: Postures, visibility: readonly string[]): Standing {
  const standings = all.map(({ policy: { metadata }, audits, listed, ignored }) => {
    const idle = listed.filter((rule) => postures[postureFor(rule) ?? "file"] === "audit");
    const isAudited = [...audits, ...idle].some((rule) => isHeard(rule, visibility));
    const why = [
      ignored.length > 0 && causes.ignored(metadata.name, fieldsOf(ignored)),
      idle.length > 0 && causes.auditPosture(metadata.name),
      audits.length > 0 && !isAudited && causes.unheard(metadata.name, fieldsOf(audits)),
    ];
    return { isAudited, why: why.filter((cause) => cause !== false) };
  });
  const isAudited = standings.some((each) => each.isAudited);
  // What a policy's preview has said already is repeated only where it holds the level down.
  const why = standings.flatMap((each) => each.why).filter(({ reason }) => !isAudited || reason !== "unheard");
  return { level: isAudited ? "audited" : "confined", causes: why };
}
