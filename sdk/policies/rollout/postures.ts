/**
 * A change of postures. A stage puts it in force by annotating namespaces, and notes beside each annotation what it was.
 * An agent goes on giving new pods the posture of an annotation that is removed, so one that was set for the default's
 * sake stays, and is kept in step with the default.
 */
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { type AgentConfig, posturesIn, readAgentConfig } from "../../kubearmor/agent-config.ts";
import { mapFew } from "../../model/async.ts";
import { type Cluster, RESOURCES } from "../../model/cluster.ts";
import type { KubeObject } from "../../model/kubernetes.ts";
import {
  POSTURE_ANNOTATIONS,
  POSTURE_KINDS,
  type PostureKind,
  type Postures,
  type PostureSettings,
} from "../../model/security-policy/namespace-settings.ts";
import { parseJson } from "../../model/text.ts";
import { editBorrowed } from "../../cluster/borrow.ts";
import { POSTURES_ANNOTATION } from "./names.ts";

const posture = z.enum(["audit", "block"]);

const markSchema = z.object({
  /** The rollout that wrote it. */
  id: z.string(),
  value: posture,
  /** What a revert goes back to. */
  before: posture,
  /** `before` was the namespace's own, and holds again if the program gives it none. */
  isOwn: z.boolean(),
});

type Mark = z.output<typeof markSchema>;
type Marks = Partial<Record<PostureKind, Mark>>;

const annotationOf = (namespace: KubeObject | undefined, kind: PostureKind): string | undefined =>
  namespace?.metadata.annotations?.[POSTURE_ANNOTATIONS[kind]];

/** A mark counts only until somebody else sets the annotation. */
function marksOf(namespace: KubeObject | undefined): Marks {
  const text = namespace?.metadata.annotations?.[POSTURES_ANNOTATION];
  const marks = text ? z.record(z.string(), markSchema).catch({}).parse(parseJson(text)) : {};
  const valid = POSTURE_KINDS.filter((kind) => marks[kind] && marks[kind].value === annotationOf(namespace, kind));
  return Object.fromEntries(valid.map((kind) => [kind, marks[kind]]));
}

const ownIn = (namespaces: PostureSettings["namespaces"], name = ""): Partial<Postures> =>
  (Object.hasOwn(namespaces, name) && namespaces[name]) || {};

export class PostureChange {
  readonly wanted: PostureSettings;
  readonly #earlier: PostureSettings["namespaces"];
  readonly #config: AgentConfig;

  /** `earlier` is what the program has written on namespaces so far. What it no longer has is about to be removed. */
  constructor(wanted: PostureSettings, earlier: PostureSettings["namespaces"], config: AgentConfig) {
    this.wanted = wanted;
    this.#earlier = earlier;
    this.#config = config;
  }

  /** As they are without the stages. */
  before(namespace: KubeObject | undefined): Postures {
    const staged = Object.entries(marksOf(namespace)).map(([kind, { before }]) => [kind, before]);
    return { ...posturesIn(namespace, this.#config), ...(Object.fromEntries(staged) as Partial<Postures>) };
  }

  /** The kinds that go from `audit` to `block`. A namespace that does not exist yet is known by `name`. */
  tightened(namespace: KubeObject | undefined, name = namespace?.metadata.name): PostureKind[] {
    const before = this.before(namespace);
    const after = (kind: PostureKind): string =>
      ownIn(this.wanted.namespaces, name)[kind] ??
      (this.#hasOwn(namespace, kind) ? before[kind] : this.wanted.default[kind]);
    return POSTURE_KINDS.filter((kind) => before[kind] === "audit" && after(kind) === "block");
  }

  /** What may be written meanwhile: all that is wanted, but for what would turn to `block`. */
  held(namespaces: KubeObject[]): PostureSettings {
    const waiting = POSTURE_KINDS.filter(
      (kind) => this.#config.postures[kind] !== "block" && this.wanted.default[kind] === "block",
    );
    const byName = new Map(namespaces.map((each) => [each.metadata.name, each]));
    const heldIn = (name: string): Partial<Postures> => {
      const [earlier, wanted] = [ownIn(this.#earlier, name), ownIn(this.wanted.namespaces, name)];
      const tightened = this.tightened(byName.get(name), name);
      // An entry that gives way to the default stays until the default has passed.
      const held = POSTURE_KINDS.map((kind) => {
        if (tightened.includes(kind)) return [kind, earlier[kind] && "audit"];
        return [kind, wanted[kind] ?? (waiting.includes(kind) ? earlier[kind] : undefined)];
      });
      return Object.fromEntries(held.filter(([, value]) => value)) as Partial<Postures>;
    };
    const names = Object.keys({ ...this.#earlier, ...this.wanted.namespaces });
    return {
      default: { ...this.wanted.default, ...Object.fromEntries(waiting.map((kind) => [kind, "audit"])) },
      namespaces: Object.fromEntries(
        names.map((name) => [name, heldIn(name)] as const).filter(([, held]) => Object.keys(held).length > 0),
      ),
    };
  }

  /** Turns these namespaces to `block`. */
  async stage(cluster: Cluster, id: string, names: string[]): Promise<void> {
    await mapFew(names, (name) =>
      annotate(cluster, name, (namespace, kind, mark) =>
        this.tightened(namespace).includes(kind)
          ? { id, value: "block", before: "audit", isOwn: this.#hasOwn(namespace, kind) }
          : mark,
      ),
    );
  }

  /** Whether the namespace has a posture that is neither the default's nor the program's. */
  #hasOwn(namespace: KubeObject | undefined, kind: PostureKind): boolean {
    if (ownIn(this.#earlier, namespace?.metadata.name)[kind]) return false;
    return marksOf(namespace)[kind]?.isOwn ?? annotationOf(namespace, kind) !== undefined;
  }
}

/** A kind's next mark; or just a value, or null for none, to leave on the namespace unmarked. */
type Edit = (namespace: KubeObject, kind: PostureKind, mark?: Mark) => Mark | Mark["value"] | null | undefined;

function annotate(cluster: Cluster, name: string, edit: Edit): Promise<void> {
  return editBorrowed(cluster, RESOURCES.Namespace, { name }, (namespace) => {
    const before = marksOf(namespace);
    const marks: Marks = {};
    const annotations: Record<string, string | null> = {};
    for (const kind of POSTURE_KINDS) {
      const next = edit(namespace, kind, before[kind]);
      if (next === undefined) continue;
      const isMark = next !== null && typeof next === "object";
      annotations[POSTURE_ANNOTATIONS[kind]] = isMark ? next.value : next;
      if (isMark) marks[kind] = next;
    }
    const text = Object.keys(marks).length > 0 ? JSON.stringify(marks) : null;
    const isSame =
      isDeepStrictEqual(marks, before) && text === (namespace.metadata.annotations?.[POSTURES_ANNOTATION] ?? null);
    return isSame ? undefined : { metadata: { annotations: { ...annotations, [POSTURES_ANNOTATION]: text } } };
  });
}

async function editMarks(
  cluster: Cluster,
  edit: (mark: Mark, kind: PostureKind, name: string) => ReturnType<Edit>,
): Promise<void> {
  const marked = (await cluster.list(RESOURCES.Namespace)).filter(
    ({ metadata }) => metadata.annotations?.[POSTURES_ANNOTATION],
  );
  await mapFew(marked, ({ metadata: { name } }) =>
    annotate(cluster, name, (_, kind, mark) => mark && edit(mark, kind, name)),
  );
}

export function revertPostures(cluster: Cluster, id: string): Promise<void> {
  return editMarks(cluster, (mark) => (mark.id === id ? { ...mark, value: mark.before } : mark));
}

function settled(wanted: PostureSettings, mark: Mark, kind: PostureKind, name: string): Mark | Mark["value"] {
  const own = ownIn(wanted.namespaces, name)[kind] ?? (mark.isOwn ? mark.before : undefined);
  return own ?? { ...mark, value: wanted.default[kind], before: wanted.default[kind] };
}

/** Whether writing these again would turn some namespace to `block`. */
export async function hasLoosened(cluster: Cluster, written: PostureSettings): Promise<boolean> {
  const [config, namespaces] = await Promise.all([readAgentConfig(cluster), cluster.list(RESOURCES.Namespace)]);
  const change = config && new PostureChange(written, written.namespaces, config);
  return namespaces.some((namespace) => change?.tightened(namespace).length);
}

/** Pulumi takes a removed entry off last, and the update's policies must be tried under the posture that follows. */
export async function tightenRemoved(
  cluster: Cluster,
  id: string,
  wanted: PostureSettings,
  earlier: PostureSettings["namespaces"] = {},
): Promise<void> {
  const removed = Object.keys(earlier).filter((name) => !Object.hasOwn(wanted.namespaces, name));
  const config = removed.length > 0 && (await readAgentConfig(cluster));
  if (config) await new PostureChange(wanted, earlier, config).stage(cluster, id, removed);
}

/** Gives each namespace that a stage has ever annotated what is wanted for it, for good. */
export function settlePostures(cluster: Cluster, wanted: PostureSettings): Promise<void> {
  return editMarks(cluster, (mark, kind, name) => settled(wanted, mark, kind, name));
}

/** The same for those that are wanted at `audit`, which waits for nothing. */
export function loosenPostures(cluster: Cluster, wanted: PostureSettings): Promise<void> {
  return editMarks(cluster, (mark, kind, name) => {
    const next = settled(wanted, mark, kind, name);
    return (typeof next === "string" ? next : next.value) === "audit" ? next : mark;
  });
}

/** Leaves nothing of any stage. The agents are first told what holds instead, since that is what they will remember. */
export async function releasePostures(cluster: Cluster, postures: Postures): Promise<void> {
  await settlePostures(cluster, { default: postures, namespaces: {} });
  await editMarks(cluster, () => null);
}
