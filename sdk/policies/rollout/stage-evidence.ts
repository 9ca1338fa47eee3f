/** What shows that one stage is in force, and that its denials would be heard. */
import { SECOND } from "../../model/duration.ts";
import type { Pod } from "../../model/kubernetes.ts";
import { listSome, plural } from "../../model/wording.ts";
import { ByNode } from "../in-force/by-node.ts";
import type { Expectation, Standing } from "../in-force/evidence.ts";
import { conflictNote, namesOf, standInNote } from "../in-force/messages.ts";
import { isAccepted } from "../trial/findings.ts";
import { workloadKeyOf } from "./change.ts";
import type { NewDenials } from "./denials.ts";
import type { StageSetting } from "./setting.ts";

/** How long a receipt may take. Without this, each new pod of a busy namespace would begin the bake again. */
const GRACE = 30 * SECOND;

/** A node with pods that the stage reaches. */
interface Host {
  node: string;
  pods: Partial<Record<Standing, Pod[]>>;
  /** Those that no receipt shows under the stage's rules, less the conflicts that are accepted. */
  behind: Pod[];
  /** It has a pod whose denials must be heard. */
  isListenedFor: boolean;
  /** Its receipt is older than the last renewal of the copies. */
  isStale: boolean;
  refusal?: string;
}

export class StageEvidence {
  readonly #setting: StageSetting;
  readonly #denials: NewDenials;
  readonly #hosts: ByNode<Host>;
  #expectation: Expectation;
  #renewed: string[] = [];
  readonly #startedAt: number;
  /** By UID: when a pod was first seen on its node, if that was after the stage began. */
  readonly #cameAt = new Map<string, number>();
  readonly #told = new Set<string>();

  constructor(setting: StageSetting, denials: NewDenials, concerns: (pod: Pod) => boolean, expectation: Expectation) {
    const { fleet, clock } = setting.session;
    this.#setting = setting;
    this.#denials = denials;
    this.#expectation = expectation;
    this.#startedAt = clock.now();
    this.#hosts = new ByNode(fleet, concerns, (node, pods) => this.#hostOf(node, pods));
    fleet.subscribe((kind, pod, previous) => {
      if (kind !== "Pod") return;
      const { uid } = pod.metadata;
      if (!fleet.get("Pod", uid)) this.#cameAt.delete(uid);
      else if (!(previous as Pod | undefined)?.spec.nodeName) this.#cameAt.set(uid, clock.now());
    });
  }

  /** Judges every node again, which also notices a receipt that has grown too old. */
  expect(expectation: Expectation): void {
    this.#expectation = expectation;
    this.#hosts.invalidate();
  }

  hasReceipts(): boolean {
    return this.#counted().some(({ pods }) => pods["in-force"]);
  }

  /**
   * Waits for the receipts of these versions of the copies, and resolves with the nodes that gave none in time. A sidecar
   * writes only when something changes, so one that has stalled looks like one that has no denial to tell of.
   */
  async awaitRenewal(keys: string[], isOver: () => boolean): Promise<string[]> {
    const { session, timeout } = this.#setting;
    this.#renewed = keys;
    this.#hosts.invalidate();
    const deadline = session.clock.now() + timeout;
    return session.waiters.until((wait) => {
      const stale = this.#counted().flatMap(({ node, isStale }) => (isStale ? node : []));
      if (stale.length === 0 || wait.now >= deadline || isOver()) return stale;
      session.progress.waitFor(`a new receipt from ${listSome(stale)}`);
      wait.until(deadline);
      return undefined;
    });
  }

  refusal(): string | undefined {
    return this.#hosts.current().find(({ refusal }) => refusal)?.refusal;
  }

  awaits(): string | undefined {
    const { session, evidence } = this.#setting;
    const isUp = (node: string): boolean => evidence.nodes.agentState(node) === "up";
    if (!session.fleet.all("Node").some(({ metadata }) => isUp(metadata.name)))
      return "any KubeArmor agent to be Ready";
    const hosts = this.#counted();
    const down = hosts.map(({ node }) => node).filter((node) => !isUp(node));
    if (down.length > 0) return `KubeArmor's agent to be Ready on ${listSome(down)}`;
    return this.#behind(hosts, session.clock.now() - GRACE) ?? this.#unheard(hosts);
  }

  /** The same of pods that came too lately for `awaits`. */
  unknown(at: number): string | undefined {
    return this.#behind(this.#counted(), at);
  }

  /** The nodes whose receipts are overdue. What an old receipt says of them proves nothing. */
  silentNodes(): string[] {
    const overdue = this.#setting.session.clock.now() - Math.min(GRACE, this.#setting.timeout);
    if (this.#startedAt > overdue) return [];
    return this.#hosts.current().flatMap(({ node, pods }) => (pods.awaited?.some(this.#cameBy(overdue)) ? node : []));
  }

  agents(): Pod[] {
    return this.#counted().flatMap(({ node }) => this.#setting.evidence.nodes.agentOn(node) ?? []);
  }

  /** Says, once, what the stage goes by, and whatever it passes over. */
  tell(): void {
    const hosts = this.#hosts.current();
    const having = (standing: Standing): string[] => hosts.flatMap(({ node, pods }) => (pods[standing] ? node : []));
    const [confirmed, standIns, down] = [having("in-force"), having("no-receipt"), having("node-down")];
    const noLog = confirmed.filter((node) => !this.#setting.evidence.receipts.of(node)?.denials);
    const conflicts = hosts.flatMap(({ pods, behind }) => pods.conflict?.filter((pod) => !behind.includes(pod)) ?? []);
    const notes = {
      confirmed:
        confirmed.length > 0 && `The new rules are in force, by the receipts of ${plural(confirmed.length, "node")}.`,
      standIns: standIns.length > 0 && `${standInNote(standIns)} Its alerts stand in for the kernel's audit log.`,
      noLog:
        noLog.length > 0 &&
        `On ${listSome(noLog)} the kernel's audit log cannot be read, so the agent's alerts stand in.`,
      down: down.length > 0 && `The stage does not wait for ${listSome(down)}, which is down.`,
      conflicts: conflicts.length > 0 && conflictNote(conflicts),
    };
    for (const [subject, note] of Object.entries(notes)) {
      if (!note || this.#told.has(subject)) continue;
      this.#told.add(subject);
      this.#setting.session.progress.say(note);
    }
  }

  #hostOf(node: string, all: Pod[]): Host {
    const { session, evidence, restrictions, accept } = this.#setting;
    const pods = Object.groupBy(all, (pod) => evidence.standingOf(pod, this.#expectation));
    const counts = (pod: Pod): boolean => !isAccepted(accept, { workload: workloadKeyOf(session.fleet, pod) });
    const enforced = [...(pods["in-force"] ?? []), ...(pods["no-receipt"] ?? [])];
    return {
      node,
      pods,
      behind: [...(pods.awaited ?? []), ...(pods.conflict?.filter(counts) ?? [])],
      isListenedFor:
        this.#denials.goesByFeed(node) && enforced.some((pod) => restrictions.ofPod(pod).length > 0 && counts(pod)),
      isStale: this.#renewed.some((key) => evidence.hasEarlier(node, key)),
      refusal: evidence.refusalOn(node, this.#expectation),
    };
  }

  /**
   * A node that is lost, or has just joined and has no agent yet, says nothing of the policy, and the judge misses the
   * pods that it costs. Nor does a pod that is unprotected anyway hold anything up.
   */
  #counted(): Host[] {
    const { session, evidence } = this.#setting;
    const isJoining = (node: string): boolean =>
      evidence.nodes.agentState(node) !== "up" && session.nodeState(node) === "new";
    return this.#hosts
      .current()
      .filter(
        ({ node, pods }) =>
          (pods["in-force"] ?? pods["no-receipt"] ?? pods.awaited ?? pods.conflict) && !isJoining(node),
      );
  }

  #cameBy(time: number): (pod: Pod) => boolean {
    return ({ metadata }) => (this.#cameAt.get(metadata.uid) ?? -Infinity) <= time;
  }

  #behind(hosts: Host[], time: number): string | undefined {
    const isDue = this.#cameBy(time);
    const late = hosts.filter(({ behind }) => behind.some(isDue));
    const silent = late.flatMap(({ node, pods }) => (pods.awaited?.some(isDue) ? node : []));
    if (silent.length > 0) return `a receipt for its rules from ${listSome(silent)}`;
    if (late.length === 0) return undefined;
    const pods = namesOf(late.flatMap(({ behind }) => behind.filter(isDue)));
    return `${pods} to stop sharing an AppArmor profile with a pod that has other rules (or add the workload to rollout.accept)`;
  }

  #unheard(hosts: Host[]): string | undefined {
    for (const { node, isListenedFor } of hosts) {
      const cause = isListenedFor ? this.#denials.feeds.whyUnheard(node) : undefined;
      if (cause !== undefined)
        return `the alerts of node ${node} (${cause}; to go on without them, add its workloads to rollout.accept)`;
    }
    return undefined;
  }
}
