import { revisionOf, workloadMirrors, type Mirrors } from "./mirror.ts";
import { judge, type Change, type Verdict } from "./verdict.ts";

export interface Watcher {
  /** What has happened from the start until now. It can be asked again later. */
  verdict(): Promise<Verdict>;
}

/** The proof of injection creates this pod and deletes it again. No scheduler serves it, so it never runs. */
const isProbe = ({ kind, metadata, spec }: any) =>
  kind === "Pod" && metadata.name === "pulumi-kubearmor-probe" && !spec.nodeName;

/** Records every change to pods, workloads and budgets, as the API server reports them. */
export async function startWatcher(mirrors: Mirrors, namespaces: string[]): Promise<Watcher> {
  const watched = [mirrors.pods, mirrors.budgets, ...workloadMirrors(mirrors)];
  const inScope = (object: any) =>
    (namespaces.length === 0 || namespaces.includes(object.metadata.namespace)) && !isProbe(object);
  const catchUp = () =>
    Promise.all(watched.map((it) => it.catchUp(namespaces.length === 1 ? namespaces[0] : undefined)));

  await catchUp();
  const started = Date.now();
  const gapsBefore = mirrors.pods.gaps;
  const initial = watched.flatMap((mirror) => mirror.all().filter(inScope));
  const changes: Change[] = [];
  for (const mirror of watched) {
    mirror.subscribe((object, deleted) => inScope(object) && changes.push({ object, deleted, at: Date.now() }));
  }

  return {
    async verdict() {
      await catchUp();
      // Each kind has a watch of its own, so only the revisions tell what came first.
      const ordered = changes.toSorted((a, b) => revisionOf(a.object) - revisionOf(b.object));
      return { ...judge(initial, ordered, started), gaps: mirrors.pods.gaps - gapsBefore };
    },
  };
}
