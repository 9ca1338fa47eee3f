/** What the specs of pods and templates say that they do, and a change would newly forbid. A trial would miss most of it. */
import { posix } from "node:path";
import type { Fleet } from "../../fleet/fleet.ts";
import { cached } from "../../model/cached.ts";
import type { Container } from "../../model/kubernetes.ts";
import type { Rollout } from "../../model/security-policy/rollout.ts";
import type { Restrictions } from "../rollout/change.ts";
import { isAccepted } from "../trial/findings.ts";
import type { Restriction } from "../trial/restriction.ts";
import type { Jobs } from "./jobs.ts";
import { type Forbidden, judgeProgram, judgeSocket } from "./judge.ts";
import { handlersOf, programsOf, searchPathOf, type SpecProgram } from "./programs.ts";
import { staysUnprotected, type WorkloadSpec, workloadSpecs } from "./workloads.ts";

export interface SpecConflict {
  workload: string;
  container: string;
  /** The container's field, such as "lifecycle.preStop". */
  field: string;
  /** The program or script as the spec names it, with no argument. Absent for a probe over TCP. */
  program?: string;
  /** As an `accept` entry names it. */
  resource: string;
  /** The edit to the policies that would permit it. */
  edit: string;
}

type Found = Forbidden & Pick<SpecConflict, "field" | "program"> & { parent?: string };

/** Replicas are alike, and so are many workloads, so each question is answered once. */
class Judge {
  readonly #programs = new WeakMap<Container, SpecProgram[]>();
  /** Restrictions that are alike share their list of rules. */
  readonly #answers = new WeakMap<Restriction["after"], Map<string, Forbidden | undefined>>();

  of(restriction: Restriction, container: Container): Found[] {
    const answers = cached(this.#answers, restriction.after, () => new Map<string, Forbidden | undefined>());
    const searchPath = searchPathOf(container);
    const programs = cached(this.#programs, container, () => programsOf(container)).flatMap((program): Found[] => {
      const { field, name, parent, isScript, isGuess } = program;
      const question = JSON.stringify([name, parent, isScript, isGuess, searchPath]);
      const forbidden = cached(answers, question, () => judgeProgram(restriction, program, searchPath));
      return forbidden ? [{ ...forbidden, field, program: name, parent }] : [];
    });
    const sockets = handlersOf(container).flatMap(([field, { httpGet, tcpSocket, grpc }]): Found[] => {
      const isServed = grpc !== undefined || [httpGet, tcpSocket].some((each) => each && !each.host);
      const forbidden = isServed && cached(answers, "tcp", () => judgeSocket(restriction));
      return forbidden ? [{ ...forbidden, field }] : [];
    });
    return [...programs, ...sockets];
  }
}

/** A glob for a name with no folder, so that the same entry holds in the trial, which hears whole paths. */
function resourceOf({ program }: Found): string {
  if (program === undefined) return "tcp";
  return program.startsWith("/") ? program : `*/${posix.basename(program)}`;
}

function isAcceptedFor(workload: string, found: Found, accept: Rollout["accept"]): boolean {
  const command = posix.basename(found.parent ?? "");
  return [found.program, ...found.resources].some((resource) => isAccepted(accept, { workload, command, resource }));
}

/** Each container of its pods and templates that the change restricts, once for all replicas. */
function restricted({ pods }: WorkloadSpec, restrictions: Pick<Restrictions, "of">): [Container, Restriction][] {
  const seen = new Map<Container, Set<Restriction>>();
  for (const pod of pods) {
    for (const container of [...(pod.spec.initContainers ?? []), ...pod.spec.containers]) {
      const restriction = restrictions.of(pod, container.name);
      if (restriction) cached(seen, container, () => new Set<Restriction>()).add(restriction);
    }
  }
  return [...seen].flatMap(([container, all]) => [...all].map((each): [Container, Restriction] => [container, each]));
}

export function specConflicts(
  restrictions: Pick<Restrictions, "of" | "nodes">,
  fleet: Fleet,
  accept: Rollout["accept"],
  jobs: Jobs,
): SpecConflict[] {
  const judge = new Judge();
  const all = workloadSpecs(fleet, jobs).flatMap((spec) =>
    restricted(spec, restrictions).flatMap(([container, restriction]) =>
      judge
        .of(restriction, container)
        .filter((found) => !isAcceptedFor(spec.key, found, accept) && !staysUnprotected(spec, restrictions.nodes))
        .map((found): SpecConflict => {
          const { field, program, edit } = found;
          return { workload: spec.key, container: container.name, field, program, resource: resourceOf(found), edit };
        }),
    ),
  );
  return [...new Map(all.map((conflict) => [JSON.stringify(conflict), conflict])).values()];
}
