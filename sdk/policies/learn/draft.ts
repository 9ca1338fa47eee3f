/** The lists of one workload on one set of images, while they are learnt. */
import { posix } from "node:path";
import { IMAGES_LABEL } from "../../kubearmor/injection/images-label.ts";
import { cached } from "../../model/cached.ts";
import type { Container } from "../../model/kubernetes.ts";
import { printable } from "../../model/wording.ts";
import { pathsPossible } from "../specs/paths.ts";
import { programsOf, searchPathOf } from "../specs/programs.ts";
import { pastLimits } from "./limits.ts";
import { type Facts, imagesOf, isListed, type LeftOutReason, type ProgramList } from "./list.ts";
import type { Heard } from "./listener.ts";
import type { Revision } from "./lives.ts";
import { isWritable, lastingVolumes } from "./places.ts";
import { type Gap, gap } from "./wholeness.ts";

/** Past every enforcer's limit, so that a list which has this many is refused. */
const MOST_PROGRAMS = 400;
const MOST_LEFT_OUT = 20;

const EARLIER = "heard only on earlier images";
const NAMED = "named by ";
/** AppArmor does not check a container's entry point, so one that starts nothing needs no entry. A list must have one. */
const NO_PROGRAM = "/no-program";
const WHEN = { start: "as it starts", run: "while it serves", stop: "as it stops" };

function whyListed({ origin, phase, by }: Heard): string {
  if (origin === "spec") return "run by a probe or a hook";
  return `run ${WHEN[phase]}${by ? `, by ${printable(posix.basename(by))}` : ""}`;
}

/** Undefined if it belongs on the list. */
export function whyLeftOut({ revision, container, path, act, origin }: Heard): LeftOutReason | undefined {
  if (origin !== "main" && origin !== "spec") return origin;
  if (act === "denied" || act === "failed") return act;
  return isWritable(revision.spec, container, path) ? "writable" : undefined;
}

const isHeard = (why: string | undefined): boolean => why !== EARLIER && !why?.startsWith(NAMED);

export class Draft {
  readonly revision: Revision;
  readonly #before: ProgramList[];
  readonly #lists = new Map<string, ProgramList>();

  /** `before` is what its file had, perhaps of other images. */
  constructor(revision: Revision, before: ProgramList[]) {
    this.revision = revision;
    this.#before = before;
  }

  hasHeard(container: string, path: string): boolean {
    const list = this.#listOf(container);
    return isListed(list, path) && isHeard(list.programs.get(path));
  }

  hear(heard: Heard): void {
    const { container, path } = heard;
    if (this.hasHeard(container.name, path)) return;
    const { programs, facts } = this.#listOf(container.name);
    const reason = whyLeftOut(heard);
    if (!reason) {
      if (programs.size < MOST_PROGRAMS) programs.set(path, whyListed(heard));
      return;
    }
    // That somebody looked at it says less than that the workload tried it.
    const isNews = !(path in facts.leftOut) || ["writable", "denied"].includes(reason);
    const hasRoom = Object.values(facts.leftOut).filter((each) => each === reason).length < MOST_LEFT_OUT;
    if (isNews && hasRoom) facts.leftOut[path] = reason;
  }

  /** `volumes` tells how a start found each volume, where that is known. */
  lived(part: "start" | "stop", volumes: Record<string, "empty" | "full"> = {}): void {
    const { spec } = this.revision;
    for (const container of spec.containers) {
      const { facts } = this.#listOf(container.name);
      facts.heard = sortedWith(facts.heard, [part]);
      for (const { name } of lastingVolumes(spec, container)) {
        if (volumes[name]) facts.volumes[name] = sortedWith(facts.volumes[name] ?? [], [volumes[name]]);
      }
    }
  }

  /** `obstacles` tell why no start or stop of the workload can be heard. */
  finish(obstacles: Gap[]): { lists: ProgramList[]; gaps: Gap[] } {
    const lists = this.revision.spec.containers.map((container) => this.#finished(container));
    const gaps = lists.flatMap((list) => this.#gapsOf(list, obstacles));
    const distinct = [...new Map(gaps.map((each) => [each.detail, each])).values()];
    const verdict = { whole: gaps.length === 0, missing: distinct.map(({ detail }) => detail) };
    return { lists: lists.map((list) => ({ ...list, facts: { ...list.facts, ...verdict } })), gaps: distinct };
  }

  /** What it adds to its file; and what the file has of earlier images, and these were not heard to run. */
  difference(): { added: string[]; unheard: string[] } {
    const entries = [...this.#lists].flatMap(([container, { programs }]) => {
      const before = this.#before.find(({ facts }) => facts.container === container);
      return [...programs].map(([path, why]) => ({ path, why, isNew: !before?.programs.has(path) }));
    });
    const pathsOf = (some: typeof entries): string[] =>
      sortedWith(
        [],
        some.map(({ path }) => path),
      );
    return {
      added: pathsOf(entries.filter(({ isNew }) => isNew)),
      unheard: pathsOf(entries.filter(({ why }) => why === EARLIER)),
    };
  }

  #gapsOf(list: ProgramList, obstacles: Gap[]): Gap[] {
    const { heard } = list.facts;
    const unheard = (["start", "stop"] as const).filter((part) => !heard.includes(part));
    const isPrivileged = this.revision.spec.containers.some(({ securityContext }) => securityContext?.privileged);
    const isJob = this.revision.subject.kind === "CronJob";
    const lacking =
      obstacles.length > 0 ? obstacles : isJob ? [gap("no-run")] : unheard.map((part) => gap(`no-${part}`));
    return [
      ...(unheard.length > 0 ? lacking : []),
      ...(Object.keys(this.revision.subject.selector).length === 0 ? [gap("no-labels")] : []),
      ...(isPrivileged ? [gap("privileged")] : []),
      ...pastLimits(list).map((detail): Gap => ({ reason: "past-limits", detail })),
    ];
  }

  #finished(container: Container): ProgramList {
    const { spec, digests } = this.revision;
    const list = this.#listOf(container.name);
    const programs = new Map([...list.programs].filter(([, why]) => !why?.startsWith(NAMED)));
    const names = new Set(programs.keys().map((path) => posix.basename(path)));
    const leftOut = { ...list.facts.leftOut };
    for (const [path, field] of namedBy(container, [...programs.keys()])) {
      if (isWritable(spec, container, path)) leftOut[path] = "writable";
      else if (!isListed({ programs }, path)) programs.set(path, NAMED + field);
    }
    if (programs.size === 0) programs.set(NO_PROGRAM, `${NAMED}nothing: it was heard to start no program`);
    // A look-up along PATH fails in each folder before the right one.
    const isApart = ([path, reason]: [string, LeftOutReason]): boolean =>
      !isListed({ programs }, path) && !(reason === "failed" && names.has(posix.basename(path)));
    const notExercised = lastingVolumes(spec, container).flatMap(({ name }) =>
      (["empty", "full"] as const)
        .filter((state) => !list.facts.volumes[name]?.includes(state))
        .map((state) => `a start that is known to have found the volume ${name} ${state}`),
    );
    const facts = {
      ...list.facts,
      digests: sortedWith(list.facts.digests, digests.get(container.name) ?? []),
      notExercised,
      leftOut: Object.fromEntries(Object.entries(leftOut).filter(isApart).sort()),
    };
    return { ...list, programs, facts };
  }

  /** What earlier images ran stays, marked: it may be run too seldom to be heard again. */
  #listOf(container: string): ProgramList {
    return cached(this.#lists, container, () => {
      const { subject, images, spec } = this.revision;
      const before = this.#before.find(({ facts }) => facts.container === container);
      if (before && imagesOf(before) === images) return structuredClone(before);
      const image = spec.containers.find(({ name }) => name === container)?.image ?? "";
      const facts: Facts = {
        ...{ workload: `${subject.kind}/${subject.name}`, container, image, digests: [], heard: [], volumes: {} },
        ...{ whole: false, missing: [], notExercised: [], leftOut: {} },
      };
      const kept = [...(before?.programs ?? [])].filter(([, why]) => !why?.startsWith(NAMED));
      const programs = new Map(kept.map(([path]) => [path, EARLIER]));
      const labels = { ...subject.selector, [IMAGES_LABEL]: images };
      return { namespace: subject.namespace, labels, facts, programs, reviewed: before?.reviewed };
    });
  }
}

/** What the spec names, each with its field. A bare name that stands for nothing `heard` may be in any folder of PATH. */
function namedBy(container: Container, heard: string[]): [path: string, field: string][] {
  const searchPath = searchPathOf(container);
  return programsOf(container).flatMap(({ name, field, isScript, isGuess }): [string, string][] => {
    if (isScript ?? isGuess) return [];
    if (name.startsWith("/")) return [[name, field]];
    const possible = pathsPossible(name, { searchPath, rules: [] });
    if (heard.some((path) => path.endsWith(`/${posix.normalize(name)}`) || possible.includes(path))) return [];
    return possible.filter((path) => posix.basename(path) === name).map((path) => [path, field]);
  });
}

const sortedWith = <T extends string>(some: Iterable<T>, more: Iterable<T>): T[] =>
  [...new Set([...some, ...more])].sort();
