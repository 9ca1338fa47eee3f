/** Audits what a change would newly block, and listens. It blocks nothing, and leaves nothing behind. */
import { visibilityIn } from "../../kubearmor/agent-config.ts";
import type { Feeds, OpenFeeds } from "../../kubearmor/feeds/listener.ts";
import type { FeedName } from "../../kubearmor/feeds/protocol.ts";
import { nodeSource } from "../../kubearmor/feeds/sources.ts";
import type { Alert, Missed } from "../../model/alert.ts";
import { sleep } from "../../model/clock.ts";
import { milliseconds, SECOND } from "../../model/duration.ts";
import type { Pod } from "../../model/kubernetes.ts";
import { VISIBILITY_ANNOTATION } from "../../model/security-policy/namespace-settings.ts";
import { plural } from "../../model/wording.ts";
import { type Affected, type PolicyChange, type Restrictions, workloadKeyOf } from "../rollout/change.ts";
import { copyName } from "../rollout/names.ts";
import { removeTrial, writeCopy } from "../rollout/objects.ts";
import { auditCopies } from "./audit-copy.ts";
import { Findings } from "./findings.ts";
import { describeHit } from "./messages.ts";
import { needsOf, unseenKinds, type WorkloadNeed } from "./needs.ts";
import { ProbeRunner, type ProbeSetting } from "./probe-runner.ts";
import { type Need, probePolicy } from "./probes.ts";
import { widenVisibility } from "./visibility.ts";

const LOOK_EVERY = SECOND / 4;
const MOST_ANNOUNCED = 5;

export interface TrialSetting extends ProbeSetting {
  changes: PolicyChange[];
  reach: Restrictions;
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
  readonly #probes: ProbeRunner;
  /** What must be heard of each workload, on each of its nodes. */
  #needs: WorkloadNeed[] = [];
  /** Nodes that got a pod during the trial. A new node's agent may still be starting, so it has until the end. */
  readonly #lateAndUnheard = new Map<string, string>();
  #feeds?: Feeds;
  #feedNames: FeedName[] = ["alerts"];
  #announced = 0;

  constructor(setting: TrialSetting) {
    this.#setting = setting;
    this.#findings = new Findings(setting.rollout.accept);
    this.#probes = new ProbeRunner(setting, this.#findings);
  }

  async run(affected: Affected[]): Promise<Findings> {
    const { cluster, fleet, id, reach, openFeeds } = this.#setting;
    this.#needs = affected.flatMap((each) => needsOf(each, reach, this.#findings));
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

  async #listen(feeds: Feeds): Promise<void> {
    const { clock, rollout, say } = this.#setting;
    const nodes = new Set(this.#needs.map(({ node }) => node));
    await Promise.all([...nodes].map((node) => feeds.listen(nodeSource(node), this.#feedNames)));
    if (this.#findings.hasDoubts) return;
    await this.#audit();
    await this.#probes.start(this.#needs, new Map(feeds.sources().map(({ node, image }) => [node, image])));
    if (!(await this.#awaitProbes())) return;

    const workloads = plural(new Set(this.#needs.map(({ workload }) => workload)).size, "workload");
    say(`The trial hears ${workloads} on ${plural(nodes.size, "node")}, and listens for ${rollout.trial}.`);
    const end = clock.now() + milliseconds(rollout.trial);
    while (clock.now() < end && !this.#findings.hasDoubts) {
      await this.#pause();
      this.#probes.doubtSilence(clock.now() - milliseconds(rollout.probe.timeout));
    }
    // A feed is in order, so whatever happened within the trial has arrived before a probe's later alert.
    await this.#awaitProbes();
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

  /** Waits until each probe has been heard anew, in every kind. */
  async #awaitProbes(): Promise<boolean> {
    const { clock, rollout } = this.#setting;
    const since = clock.now();
    const deadline = since + milliseconds(rollout.probe.timeout);
    while (!this.#probes.provedSince(since) && clock.now() < deadline && !this.#findings.hasDoubts) await this.#pause();
    if (!this.#findings.hasDoubts) this.#probes.doubtSilence(since);
    return !this.#findings.hasDoubts;
  }

  async #pause(): Promise<void> {
    await sleep(this.#setting.clock, LOOK_EVERY);
    this.#setting.checkStop();
  }

  #remember(pod: Pod): void {
    const { fleet, reach } = this.#setting;
    const { namespace, name } = pod.metadata;
    const key = `${namespace}/${name}`;
    this.#probes.seePod(pod);
    if (pod.spec.nodeName === undefined || reach.ofPod(pod).length === 0) return;
    const workload = this.#pods.get(key)?.workload ?? workloadKeyOf(fleet, pod);
    if (this.#feeds && !this.#pods.has(key)) this.#doubtVisibility(pod, workload);
    this.#pods.set(key, { pod, workload });
    // A pod that comes later is listened to as well, though nothing proves that it is heard.
    void this.#feeds?.listen(nodeSource(pod.spec.nodeName), this.#feedNames);
  }

  /** Visibility is turned on only for the pods that were there at the start. */
  #doubtVisibility(pod: Pod, workload: string): void {
    const { fleet, reach } = this.#setting;
    const { namespace = "" } = pod.metadata;
    const turnedOn = this.#needs.filter((need) => need.namespace === namespace).flatMap(({ kinds }) => kinds);
    const unseen = unseenKinds(pod, reach, [...turnedOn, ...visibilityIn(fleet.namespace(namespace), reach.config)]);
    if (unseen.length === 0) return;
    const cause = `It got a pod during the trial, and its namespace's visibility lacks ${unseen.join(" and ")}. Add that to the namespace's annotation ${VISIBILITY_ANNOTATION}.`;
    this.#findings.doubt({ workload, cause });
  }

  #take(alert: Alert): void {
    const { reach, say } = this.#setting;
    this.#probes.seeAlert(alert);
    const known = this.#pods.get(`${alert.namespace}/${alert.pod}`);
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
