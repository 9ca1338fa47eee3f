/** Audits what a change would newly block, and listens. It blocks nothing, and leaves nothing behind. */
import { z } from "zod";
import { gapsWithAgent } from "../../kubearmor/injection/protection.ts";
import type { Alert } from "../../model/alert.ts";
import { sleep } from "../../model/clock.ts";
import { digest } from "../../model/digest.ts";
import { milliseconds, MINUTE, SECOND } from "../../model/duration.ts";
import { parseWorkloadKey } from "../../model/glob.ts";
import type { Labels, Pod } from "../../model/kubernetes.ts";
import { removeTrial } from "../rollout/objects.ts";
import { type Jobs, readJobs } from "../specs/jobs.ts";
import { isExempt, placed, workloadSpecs } from "../specs/workloads.ts";
import { Attendance } from "./attendance.ts";
import { auditCopies } from "./audit-copy.ts";
import { Audits } from "./audits.ts";
import { takeCensus } from "./census.ts";
import { Commentary } from "./commentary.ts";
import { Findings, sighting } from "./findings.ts";
import { storedLedger } from "./ledger.ts";
import { Listening } from "./listening.ts";
import { Pods } from "./pods.ts";
import type { Restriction } from "./restriction.ts";
import type { TrialResult } from "./result.ts";
import type { TrialSetting } from "./setting.ts";

/** What one run of a trial hands to the next. */
export const trialNotes = z.object({
  seen: z.array(sighting),
  heard: storedLedger.optional().catch(undefined),
  /** A digest of each entry of `accept`, if some of what they covered had no room in `seen`. */
  accept: z.array(z.string()).optional(),
});
export type TrialNotes = z.output<typeof trialNotes>;

export interface TrialRun {
  notes?: TrialNotes;
  /** It is called with each new hit, once a minute, and at the end. */
  save?: (notes: TrialNotes) => Promise<void>;
  say: (message: string) => void;
  isStopped: () => boolean;
  /** How long it goes on while it gains nothing, and how long after its first hit. In milliseconds. */
  patience: number;
  afterHit: number;
}

/** A census reads every pod, so a large cluster has fewer. */
const looksPerCensus = (pods: number): number => 3 + Math.floor(pods / 3000);
/** Jobs are listed, and not watched: seldom, and sooner once a pod has come whose Job is unknown. */
const JOBS_EVERY = { quiet: 5 * MINUTE, busy: 5 * SECOND };

const digestsOf = (entries: unknown[]): string[] => entries.map((entry) => digest(entry).slice(0, 8));

/** However things go, a run that owes this much time listens no longer than this. */
const longestRun = (owed: number, patience: number): number => 2 * (owed + patience);

export class Trial {
  readonly #setting: TrialSetting;
  readonly #run: TrialRun;
  readonly #duration: number;
  readonly #findings: Findings;
  readonly #pods: Pods;
  readonly #audits: Audits;
  readonly #listening: Listening;
  readonly #attendance: Attendance;
  readonly #commentary: Commentary;
  #jobs: { list: Jobs; at: number; isStale?: boolean };
  #hasNewHit = false;
  #isOver = false;

  static async run(setting: TrialSetting, run: TrialRun): Promise<TrialResult> {
    // An earlier run may have been killed, with another version of the policies.
    await removeTrial(setting.cluster, setting.id);
    return new Trial(setting, run, await readJobs(setting.cluster)).#carryOut();
  }

  private constructor(setting: TrialSetting, run: TrialRun, jobs: Jobs) {
    this.#setting = setting;
    this.#run = run;
    this.#duration = milliseconds(setting.rollout.trial);
    this.#jobs = { list: jobs, at: setting.clock.now() };
    this.#findings = new Findings(setting.rollout.accept);
    this.#pods = new Pods(setting, {
      onAlert: (...heard) => this.#judge(...heard),
      onDropped: ({ node }) => this.#listening.lose(node),
      labelsOf: (alert) => this.#likelyLabels(alert),
    });
    this.#pods.refresh(jobs);
    const subjects = takeCensus(setting, jobs);
    const restrictions = subjects.flatMap((subject) => subject.restrictions);
    this.#audits = new Audits(setting, auditCopies(setting.changes, restrictions, setting));
    this.#listening = new Listening(setting, this.#audits, this.#pods);
    // What an entry covered, and was not kept, must be heard again once the entry is gone.
    const isNarrowed = !new Set(run.notes?.accept).isSubsetOf(new Set(digestsOf(setting.rollout.accept)));
    this.#attendance = new Attendance(setting, this.#listening, isNarrowed ? undefined : run.notes?.heard);
    this.#attendance.update(subjects);
    this.#commentary = new Commentary(setting, this.#attendance, run.say);
  }

  async #carryOut(): Promise<TrialResult> {
    const { cluster, fleet, id } = this.#setting;
    this.#recall();
    const { present, heard, awaitsStart } = this.#attendance;
    // A trial that is under way does not end because its workloads have no pod just now.
    const owesTime = heard < this.#duration && (present.length > 0 || heard > 0);
    const isDue = this.#duration > 0 && (owesTime || awaitsStart);
    if (!isDue || this.#findings.hasHits || this.#run.isStopped()) return this.#result(owesTime);
    fleet.subscribe((kind, pod, previous) => kind === "Pod" && !this.#isOver && this.#see(pod as Pod, previous as Pod));
    try {
      await this.#listen();
    } finally {
      this.#isOver = true;
      this.#listening.close();
      await this.#pods
        .settle(true)
        .finally(() => this.#save())
        .finally(() => removeTrial(cluster, id));
    }
    return this.#result(this.#attendance.heard < this.#duration);
  }

  async #listen(): Promise<void> {
    const { clock } = this.#setting;
    const { patience, afterHit, isStopped } = this.#run;
    const attendance = this.#attendance;
    const pause = Math.min(Math.max(this.#duration / 100, SECOND / 10), 2 * SECOND);
    await this.#listening.arrange(attendance.subjects, attendance.targets);
    const begun = clock.now();
    const times = { looked: begun, saved: begun, gained: begun, started: begun };
    let deadline = begun + longestRun(this.#duration - attendance.heard, patience);
    for (let look = 1; !isStopped() && clock.now() < deadline; look++) {
      await sleep(clock, pause);
      await this.#pods.settle();
      const mayEnd = attendance.heard >= this.#duration && !attendance.awaitsStart;
      if (mayEnd || look % looksPerCensus(this.#pods.size) === 0) await this.#survey();
      const now = clock.now();
      this.#listening.look();
      if (attendance.credit(now - times.looked)) times.gained = now;
      if (await attendance.creditStarts(this.#pods)) times.started = now;
      times.looked = now;
      this.#commentary.look();
      if (this.#findings.hasHits) deadline = Math.min(deadline, now + afterHit);
      if (now >= times.saved + MINUTE) await this.#save().then(() => (times.saved = now));
      if (this.#hasEnded(now, times)) return;
    }
  }

  #hasEnded(now: number, { gained, started }: { gained: number; started: number }): boolean {
    const attendance = this.#attendance;
    const { patience } = this.#run;
    if (this.#findings.hasHits && attendance.ledger.done() >= this.#duration) return true;
    if (attendance.heard < this.#duration) return now >= gained + patience;
    return !attendance.awaitsStart || (now >= started + patience && !attendance.hasStartUnderWay);
  }

  async #survey(): Promise<void> {
    const { clock, cluster } = this.#setting;
    if (clock.now() >= this.#jobs.at + JOBS_EVERY[this.#jobs.isStale ? "busy" : "quiet"]) {
      this.#jobs = { list: await readJobs(cluster), at: clock.now() };
      this.#pods.refresh(this.#jobs.list);
    }
    this.#attendance.update(takeCensus(this.#setting, this.#jobs.list));
    await this.#listening.arrange(this.#attendance.subjects, this.#attendance.targets);
  }

  #see(pod: Pod, previous?: Pod): void {
    this.#pods.see(pod);
    this.#attendance.see(pod, previous);
    if (this.#pods.isOfNewJob(pod) && this.#setting.reach.ofPod(pod).length > 0) this.#jobs.isStale = true;
  }

  /** An early event has its container's id for a name, and may then be of any. No policy applies to an init container. */
  #restrictionsOf(pod: Pod, container: string | undefined): Restriction[] {
    const { containers, initContainers = [] } = pod.spec;
    if (initContainers.some(({ name }) => name === container)) return [];
    const named = containers.filter(({ name }) => name === container);
    return (named.length > 0 ? named : containers).flatMap(({ name }) => this.#setting.reach.of(pod, name) ?? []);
  }

  #judge(alert: Alert, pod: Pod, workload: string): void {
    const { nodes, config } = this.#setting.reach;
    let restrictions = this.#restrictionsOf(pod, alert.container);
    if (restrictions.length === 0 || isExempt(gapsWithAgent(pod, nodes, config))) return;
    // The agent resolves no link, and so would find an Allow list lacking where the kernel does not.
    if (!alert.kernel && alert.operation !== "Network" && this.#listening.hasKernel(pod)) {
      restrictions = restrictions.map((each) => ({ ...each, confined: [] }));
    }
    const actor = { workload, labels: pod.metadata.labels, node: alert.node, container: alert.container };
    const hits = this.#findings.see(actor, restrictions, alert);
    for (const hit of hits) this.#commentary.hit(hit);
    if (hits.length === 0 || this.#hasNewHit || this.#isOver) return;
    // A kill must not lose it. Those of one moment share a write, and if that fails, so will the next.
    this.#hasNewHit = true;
    this.#setting.clock.after(0, () => void (this.#isOver || this.#save().catch(() => undefined)));
  }

  /** Those of its workload's other pods, or else those that the copy which raised the alert selects. */
  #likelyLabels({ workload, policy }: Alert): Labels {
    const sibling = this.#attendance.subjects.find(({ key }) => key === workload)?.pods[0];
    const { selector } = this.#audits.copies.find(({ metadata }) => metadata.name === policy)?.spec ?? {};
    const among = selector?.matchExpressions?.find(({ key, operator }) => key === "label" && operator === "In");
    const pairs = among?.values?.slice(0, 1).map((label) => label.split("=") as [string, string]) ?? [];
    return sibling?.metadata.labels ?? { ...selector?.matchLabels, ...Object.fromEntries(pairs) };
  }

  /** A workload is judged as it is now. One that is gone may come back, so it is judged as it was. */
  #recall(): void {
    const { seen = [] } = this.#run.notes ?? {};
    const specs = seen.length > 0 ? workloadSpecs(this.#setting.fleet, this.#jobs.list) : [];
    const podsOf = new Map(specs.map(({ key, pods }) => [key, pods]));
    for (const each of seen) {
      const { workload, labels, node, container = "" } = each;
      const metadata = { ...parseWorkloadKey(workload), uid: workload, labels };
      const pods = podsOf.get(workload) ?? [{ metadata, spec: { containers: [{ name: container }] } }];
      const restrictions = pods.flatMap((pod) => this.#restrictionsOf(placed(pod, node), container));
      this.#findings.recall(each, [...new Set(restrictions)]);
    }
  }

  async #save(): Promise<void> {
    const { sightings: seen, overflowed, forgetsAccepted } = this.#findings;
    const accept = forgetsAccepted || this.#run.notes?.accept ? digestsOf(this.#setting.rollout.accept) : undefined;
    this.#hasNewHit = false;
    await this.#run.save?.({ seen, heard: this.#attendance.ledger.store(overflowed), accept });
  }

  #result(owesTime: boolean): TrialResult {
    const { hasHits, summary } = this.#findings;
    // Nothing is known of a feed that was never opened.
    const unheard = this.#attendance.unheard.filter(({ reason }) => this.#isOver || reason !== "lost");
    const isUnfinished = this.#duration > 0 && (owesTime || unheard.some(({ holds }) => holds));
    const verdict = hasHits ? "hit" : isUnfinished ? "unfinished" : "passed";
    const { heard, present } = this.#attendance;
    return { verdict, heardSeconds: Math.floor(heard / SECOND), workloads: present.length, ...summary, unheard };
  }
}
