/** Learns the programs of some workloads, and keeps their files current. */
import { imagesLabelOf } from "../../kubearmor/injection/images-label.ts";
import { cached } from "../../model/cached.ts";
import { sleep } from "../../model/clock.ts";
import { RESOURCES } from "../../model/cluster.ts";
import { SECOND } from "../../model/duration.ts";
import type { KubeObject } from "../../model/kubernetes.ts";
import type { LearntWorkload } from "../../model/learning.ts";
import { Draft } from "./draft.ts";
import { ListFile } from "./file.ts";
import { imagesOf } from "./list.ts";
import { Listener, type ListenerSetting } from "./listener.ts";
import type { Life, Revision } from "./lives.ts";
import type { Subject } from "./subjects.ts";
import { type Gap, gap } from "./wholeness.ts";

/** A StatefulSet creates a claim just before its pod. */
const WITH_ITS_POD = 10 * SECOND;

interface Claim extends KubeObject {
  spec: { dataSource?: object; dataSourceRef?: object };
}

export class Learner {
  readonly listener: Listener;
  readonly #setting: ListenerSetting;
  readonly #folder: string;
  readonly #files = new Map<Subject, ListFile>();
  readonly #drafts = new Map<Revision, Draft>();
  /** The claims that a start was heard on. */
  readonly #used = new Set<string>();
  #startedAt = Infinity;

  constructor(setting: ListenerSetting, folder: string, warn: (message: string) => void) {
    this.#setting = setting;
    this.#folder = folder;
    // A file that cannot be read fails it before it listens.
    for (const subject of setting.subjects) this.#fileOf(subject);
    this.listener = new Listener(setting, {
      asks: (revision, container, path, operation) =>
        operation === "Process" && !this.#draftOf(revision).hasHeard(container, path),
      onHeard: (heard) => heard.act !== "wrote" && this.#draftOf(heard.revision).hear(heard),
      onLived: (life, part) => this.#lived(life, part),
      onMissed: ({ detail }) => warn(detail),
    });
  }

  async start(): Promise<void> {
    this.#startedAt = this.#setting.clock.now();
    await this.listener.start();
  }

  /** Writes the files that have changed. */
  async save(): Promise<LearntWorkload[]> {
    const revisions = Map.groupBy(this.listener.lives.revisions(), ({ subject }) => subject);
    const lives = Map.groupBy(this.listener.lives.all(), ({ revision }) => revision);
    const workloads = [];
    for (const subject of this.#setting.subjects) {
      const [newest] = (revisions.get(subject) ?? []).sort((a, b) => b.createdAt - a.createdAt);
      const draft = newest ? this.#draftOf(newest) : this.#idleDraft(subject);
      workloads.push(await this.#saveOne(draft, this.#obstaclesOf(lives.get(draft.revision) ?? [])));
    }
    return workloads;
  }

  async #saveOne(draft: Draft, obstacles: Gap[]): Promise<LearntWorkload> {
    const { subject } = draft.revision;
    const { namespace, kind, name } = subject;
    const { lists, gaps } = draft.finish(obstacles);
    const { file, isChanged } = this.#fileOf(subject).save(lists);
    // The feeds are read between one file and the next.
    if (isChanged) await sleep(this.#setting.clock, 0);
    const { added, unheard } = draft.difference();
    return {
      ...{ namespace, kind, name, file, whole: gaps.length === 0, gaps, unheard },
      programs: lists.reduce((sum, { programs }) => sum + programs.size, 0),
      leftOut: lists.flatMap(({ facts }) => Object.keys(facts.leftOut)),
      notExercised: lists.flatMap(({ facts }) => facts.notExercised),
      ...(this.#fileOf(subject).before().length && { added }),
    };
  }

  #fileOf(subject: Subject): ListFile {
    return cached(this.#files, subject, () => new ListFile(this.#folder, subject));
  }

  #draftOf(revision: Revision): Draft {
    const { subject, images } = revision;
    return cached(this.#drafts, revision, () => new Draft(revision, this.#fileOf(subject).before(images)));
  }

  /** With no pod to go by, the file stands while the template has its images. A webhook may have added containers. */
  #idleDraft(subject: Subject): Draft {
    const { spec } = subject.template;
    const before = this.#fileOf(subject).before(imagesLabelOf(spec));
    const known = before.map(({ facts: { container: name, image } }) => ({ name, image }));
    const isKnown = spec.containers.every(({ name, image }) =>
      known.some((it) => it.name === name && it.image === image),
    );
    const added = known.filter(({ name }) => !spec.containers.some((each) => each.name === name));
    const images = (isKnown && before[0] && imagesOf(before[0])) || imagesLabelOf(spec);
    const containers = [...spec.containers, ...(isKnown ? added : [])];
    const volumes = [...(spec.volumes ?? []), ...claimedBy(subject)];
    return new Draft({ subject, images, spec: { containers, volumes }, createdAt: 0, digests: new Map() }, before);
  }

  #obstaclesOf(lives: Life[]): Gap[] {
    const placed = lives.filter(({ node }) => node !== undefined);
    const heard = placed.filter(({ node }) => this.listener.nodes.hasKernel(node));
    if (placed.length > 0 && heard.length === 0) return [gap("no-kernel-feed")];
    const young = heard.filter(({ start }) => start.from > this.#startedAt);
    if (young.some(({ isDeaf, profiles }) => isDeaf ?? profiles.size === 0)) return [gap("unconfined")];
    return young.some(({ isLabelled }) => !isLabelled) ? [gap("unlabelled")] : [];
  }

  async #lived(life: Life, part: "start" | "stop"): Promise<void> {
    const draft = this.#draftOf(life.revision);
    if (part === "stop") draft.lived("stop");
    else if (life.isLabelled) draft.lived("start", await this.#volumesOf(life));
  }

  /** A claim that came with its pod, and from no snapshot, was empty. Nothing tells of any other kind of volume. */
  async #volumesOf({ claims, revision, start }: Life): Promise<Record<string, "empty" | "full">> {
    const { cluster, clock } = this.#setting;
    const found: Record<string, "empty" | "full"> = {};
    for (const [volume, name] of Object.entries(claims)) {
      const ref = { namespace: revision.subject.namespace, name };
      const claim = await cluster.get<Claim>(RESOURCES.PersistentVolumeClaim, ref);
      if (!claim) continue;
      const age = (await cluster.serverTime()) - Date.parse(claim.metadata.creationTimestamp ?? "");
      const isNew = clock.now() - age > Math.max(start.from - WITH_ITS_POD, this.#startedAt);
      const isFilled = this.#used.has(claim.metadata.uid) || Boolean(claim.spec.dataSource ?? claim.spec.dataSourceRef);
      found[volume] = isNew && !isFilled ? "empty" : "full";
      this.#used.add(claim.metadata.uid);
    }
    return found;
  }
}

/** A StatefulSet's template mounts the volumes of its claim templates, and does not declare them. */
function claimedBy({ template: { spec } }: Subject): { name: string }[] {
  const mounts = spec.containers.flatMap(({ volumeMounts = [] }) => volumeMounts);
  return mounts.filter(({ name }) => !spec.volumes?.some((each) => each.name === name)).map(({ name }) => ({ name }));
}
