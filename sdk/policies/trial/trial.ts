/** Audits what a change would newly block, and listens. It blocks nothing, and leaves nothing behind. */
import { randomUUID } from "node:crypto";
import { gapOf } from "../../injectors/kubearmor/protection.ts";
import type { Alert, Missed } from "../../model/alert.ts";
import { type Clock, sleep } from "../../model/clock.ts";
import { type Cluster, RESOURCES } from "../../model/cluster.ts";
import { milliseconds, MINUTE, SECOND } from "../../model/duration.ts";
import { messageOf } from "../../model/errors.ts";
import type { Pod } from "../../model/kubernetes.ts";
import type { Rollout } from "../../model/security-policy/rollout.ts";
import { excerpt, listSome, plural } from "../../model/wording.ts";
import type { Fleet } from "../../plan/fleet.ts";
import { containerStatuses } from "../../plan/pod.ts";
import { findWorkload, workloadUidOf } from "../../plan/workload.ts";
import type { FeedName } from "../alerts/protocol.ts";
import type { Feeds, OpenFeeds } from "../alerts/listener.ts";
import { nodeSource } from "../alerts/sources.ts";
import type { Affected, Change, Reach } from "../rollout/change.ts";
import { copyName } from "../rollout/names.ts";
import { removeTrial, writeCopy } from "../rollout/objects.ts";
import { auditCopies } from "./audit-copy.ts";
import { Findings } from "./findings.ts";
import { describeHit } from "./messages.ts";
import { kindProved, type Need, placeProbes, type Probe, probePod, probePolicy } from "./probes.ts";
import { beyondHearing, kindsToHear } from "./restriction.ts";
import { widenVisibility } from "./visibility.ts";

const LOOK_EVERY = SECOND / 4;
const MOST_ANNOUNCED = 5;

export interface TrialSetting {
  cluster: Cluster;
  clock: Clock;
  /** It follows the cluster. */
  fleet: Fleet;
  id: string;
  changes: Change[];
  reach: Reach;
  rollout: Rollout;
  openFeeds: OpenFeeds;
  say: (message: string) => void;
  /** Throws once the run is to stop. */
  checkStop: () => void;
}

export class Trial {
  readonly #setting: TrialSetting;
  readonly #findings: Findings;
  /** By "namespace/name". An alert can outlive its pod, so none is forgotten. */
  readonly #pods = new Map<string, { pod: Pod; workload: string }>();
  readonly #probes = new Map<string, Probe>();
  /** Of the workloads that must be heard. */
  #needs: (Need & { workload: string })[] = [];
  /** Nodes that got a pod during the trial. A new node's agent may still be starting, so it has until the end. */
  readonly #lateAndUnheard = new Map<string, string>();
  #feeds?: Feeds;
  #feedNames: FeedName[] = ["alerts"];
  #announced = 0;

  constructor(setting: TrialSetting) {
    this.#setting = setting;
    this.#findings = new Findings(setting.rollout.accept);
  }

  async run(affected: Affected[]): Promise<Findings> {
    const { cluster, fleet, id, openFeeds } = this.#setting;
    this.#needs = affected.flatMap((each) => this.#needsOf(each));
    if (this.#findings.hasDoubts || this.#needs.length === 0) return this.#findings;
    // What an Allow list leaves out matches no rule, and so is only logged.
    const hasList = affected.some(({ pods }) =>
      pods.some((each) => each.restrictions.some(({ confined }) => confined.length)),
    );
    if (hasList) this.#feedNames.push("logs");
    for (const pod of fleet.all("Pod")) this.#remember(pod);
    fleet.subscribe((kind, object) => kind === "Pod" && this.#remember(object as Pod));
    try {
      this.#feeds = await openFeeds({
        onAlert: (alert) => this.#take(alert),
        onMissed: (missed) => this.#miss(missed),
      });
      await this.#listen(this.#feeds);
    } finally {
      this.#feeds?.close();
      this.#feeds = undefined;
      await removeTrial(cluster, id);
    }
    return this.#findings;
  }

  /** What it takes to hear a workload. Whatever rules that out from the start becomes a doubt. */
  #needsOf({ workload: { key: workload, namespace }, pods }: Affected): (Need & { workload: string })[] {
    const { nodes, config } = this.#setting.reach;
    if (this.#findings.accepts({ workload })) return [];
    return pods.flatMap(({ pod, restrictions }) => {
      const gap = gapOf(pod, nodes, config.untracked);
      // No policy is ever enforced on these.
      if (gap?.reason === "part-of-kubearmor" || gap?.reason === "not-enforced") return [];
      if (gap) this.#findings.doubt({ workload, cause: `It is not protected (${gap.reason}). ${gap.detail}` });
      for (const { resource, what } of restrictions.flatMap(beyondHearing)) {
        this.#findings.doubt({ workload, resource, cause: `The agent cannot audit ${what}.` });
      }
      const kinds = [...new Set(restrictions.flatMap(kindsToHear))];
      return kinds.length > 0 ? [{ workload, namespace, node: pod.spec.nodeName ?? "", kinds }] : [];
    });
  }

  async #listen(feeds: Feeds): Promise<void> {
    const { clock, rollout, say } = this.#setting;
    const nodes = new Set(this.#needs.map(({ node }) => node));
    await Promise.all([...nodes].map((node) => feeds.listen(nodeSource(node), this.#feedNames)));
    if (this.#findings.hasDoubts) return;
    await this.#audit();
    await this.#startProbes(feeds);
    if (!(await this.#proveHearing())) return;

    const workloads = plural(new Set(this.#needs.map(({ workload }) => workload)).size, "workload");
    say(`The trial hears ${workloads} on ${plural(nodes.size, "node")}, and listens for ${rollout.trial}.`);
    const end = clock.now() + milliseconds(rollout.trial);
    while (clock.now() < end && !this.#findings.hasDoubts) {
      await this.#pause();
      this.#doubtSilence(clock.now() - milliseconds(rollout.probe.timeout));
    }
    // A feed is in order, so whatever happened within the trial has arrived before a probe's later alert.
    await this.#proveHearing();
    for (const [source, cause] of this.#lateAndUnheard) this.#doubtNode(source, cause);
  }

  async #audit(): Promise<void> {
    const { cluster, id, changes, reach } = this.#setting;
    for (const { policy, before } of changes) {
      for (const [index, spec] of auditCopies(before, policy.spec).entries()) {
        const name = copyName(policy.metadata.name, `trial-${id}${index > 0 ? "-allowed" : ""}`);
        await writeCopy(cluster, id, "trial", { ...policy, metadata: { ...policy.metadata, name }, spec });
      }
    }
    const prepare = async ([name, needs]: [string, Need[]]): Promise<void> => {
      const kinds = [...new Set(needs.flatMap((need) => need.kinds))];
      await widenVisibility(cluster, { id, name, kinds, config: reach.config });
      await writeCopy(cluster, id, "trial", probePolicy(id, name));
    };
    // Every write must have landed before a failure leads to the removal of what was written.
    const results = await Promise.allSettled([...Map.groupBy(this.#needs, ({ namespace }) => namespace)].map(prepare));
    const failed = results.find((result) => result.status === "rejected");
    if (failed) throw failed.reason;
  }

  async #startProbes(feeds: Feeds): Promise<void> {
    const { cluster, id, rollout } = this.#setting;
    const seconds = Math.ceil(
      (milliseconds(rollout.trial) + 2 * milliseconds(rollout.probe.timeout) + 10 * MINUTE) / SECOND,
    );
    const images = new Map(feeds.sources().map(({ node, image }) => [node, image]));
    const start = async (probe: Probe): Promise<void> => {
      this.#probes.set(`${probe.namespace}/${probe.name}`, probe);
      const image = rollout.probe.image ?? images.get(probe.node);
      await cluster
        .create(RESOURCES.Pod, probePod(id, probe, { ...rollout.probe, image, seconds }))
        .catch((error: unknown) => this.#doubtProbe(probe, `A probe was refused. ${excerpt(messageOf(error), 500)}.`));
    };
    await Promise.all(placeProbes(this.#needs, `kubearmor-probe-${randomUUID().slice(0, 8)}`).map(start));
  }

  /** Waits until each probe has been heard anew, in every kind. */
  async #proveHearing(): Promise<boolean> {
    const { clock, rollout } = this.#setting;
    const since = clock.now();
    const deadline = since + milliseconds(rollout.probe.timeout);
    const isWaiting = (): boolean => [...this.#probes.values()].some((probe) => unheard(probe, since).length > 0);
    while (isWaiting() && clock.now() < deadline && !this.#findings.hasDoubts) await this.#pause();
    if (!this.#findings.hasDoubts) this.#doubtSilence(since);
    return !this.#findings.hasDoubts;
  }

  async #pause(): Promise<void> {
    await sleep(this.#setting.clock, LOOK_EVERY);
    this.#setting.checkStop();
  }

  #doubtSilence(since: number): void {
    for (const [key, probe] of this.#probes) {
      const kinds = unheard(probe, since);
      if (kinds.length === 0) continue;
      if (!this.#setting.fleet.node(probe.node) && probe.heard.size > 0) {
        // Its node has left the cluster, with every pod that there was to hear.
        this.#probes.delete(key);
        continue;
      }
      const obstacle = whyNotRunning(this.#pods.get(key)?.pod);
      const cause =
        `For ${this.#setting.rollout.probe.timeout}, the agent on node ${probe.node} raised no ${listSome(kinds)} alert ` +
        `for a probe in ${probe.namespace}${obstacle ? `, which is not running (${obstacle}); see rollout.probe` : ""}.`;
      this.#doubtProbe(probe, cause);
    }
  }

  /** A probe stands for its node and for its namespace. */
  #doubtProbe(probe: Probe, cause: string): void {
    const concerned = this.#needs.filter(({ node, namespace }) => node === probe.node || namespace === probe.namespace);
    const onNode = concerned.filter(({ node }) => node === probe.node);
    const isAlone = ![...this.#probes.values()].some((other) => other !== probe && other.namespace === probe.namespace);
    for (const { workload } of isAlone ? concerned : onNode) this.#findings.doubt({ workload, cause });
  }

  #remember(pod: Pod): void {
    const { fleet, reach } = this.#setting;
    const { namespace, name } = pod.metadata;
    const key = `${namespace}/${name}`;
    const isRestricted = pod.spec.nodeName !== undefined && reach.ofPod(pod).length > 0;
    if (!isRestricted && !this.#probes.has(key)) return;
    const workload =
      this.#pods.get(key)?.workload ??
      findWorkload(fleet, workloadUidOf(fleet, pod))?.key ??
      `${namespace}/Pod/${name}`;
    this.#pods.set(key, { pod, workload });
    // A pod that comes later is listened to as well, though nothing proves that it is heard.
    if (isRestricted) void this.#feeds?.listen(nodeSource(pod.spec.nodeName ?? ""), this.#feedNames);
  }

  #take(alert: Alert): void {
    const { clock, reach, say } = this.#setting;
    const key = `${alert.namespace}/${alert.pod}`;
    const proved = kindProved(alert);
    if (proved) this.#probes.get(key)?.heard.set(proved, clock.now());
    const known = this.#pods.get(key);
    const restriction = known && reach.of(known.pod, alert.container ?? "");
    const hit = known && restriction && this.#findings.see(known.workload, restriction, alert);
    if (hit && ++this.#announced <= MOST_ANNOUNCED) say(describeHit(hit));
  }

  #miss({ reason, source, detail: cause, namespace, pod }: Missed): void {
    const { reach } = this.#setting;
    if (reason === "throttled") {
      const known = this.#pods.get(`${namespace}/${pod}`);
      if (known && reach.ofPod(known.pod).length > 0) this.#findings.doubt({ workload: known.workload, cause });
      return;
    }
    if (reason === "reconnected") this.#lateAndUnheard.delete(source);
    else if (this.#needs.some(({ node }) => nodeSource(node) === source)) this.#doubtNode(source, cause);
    else this.#lateAndUnheard.set(source, cause);
  }

  /** A node that was drained before its agent went has nothing left to hear. */
  #doubtNode(source: string, cause: string): void {
    const { fleet, reach } = this.#setting;
    const present = [...this.#pods.values()].filter(({ pod: { metadata, spec } }) => {
      return nodeSource(spec.nodeName ?? "") === source && fleet.get("Pod", metadata.uid);
    });
    for (const { pod: each, workload } of present) {
      if (reach.ofPod(each).length > 0) this.#findings.doubt({ workload, cause });
    }
  }
}

function whyNotRunning(pod: Pod | undefined): string | undefined {
  return pod && (pod.status?.reason ?? containerStatuses(pod)[0]?.state?.waiting?.reason);
}

function unheard({ kinds, heard }: Probe, since: number): string[] {
  return kinds.filter((kind) => (heard.get(kind) ?? -Infinity) < since);
}
