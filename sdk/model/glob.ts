export interface WorkloadRef {
  /** The workload's namespace. */
  namespace: string;
  /** Its kind, such as "Deployment". */
  kind: string;
  /** Its name. */
  name: string;
}

export function workloadKey({ namespace, kind, name }: WorkloadRef): string {
  return `${namespace}/${kind}/${name}`;
}

export function parseWorkloadKey(key: string): WorkloadRef {
  const [namespace = "", kind = "", name = ""] = key.split("/");
  return { namespace, kind, name };
}

/** `*` stands for any text, slashes too (an image has them), and nothing else is special. */
export function matchesGlob(glob: string, text: string): boolean {
  const [head = "", ...parts] = glob.split("*");
  const tail = parts.pop();
  if (tail === undefined) return glob === text;
  if (!text.startsWith(head)) return false;
  let position = head.length;
  for (const part of parts) {
    const found = text.indexOf(part, position);
    if (found < 0) return false;
    position = found + part.length;
  }
  return text.length - tail.length >= position && text.endsWith(tail);
}

export function matchesWorkload(globs: readonly string[], workload: WorkloadRef): boolean {
  return globs.some((glob) => {
    const parts = glob.toLowerCase().split("/");
    const [namespace = "", kind = "", name = ""] = parts.length === 2 ? [parts[0], "*", parts[1]] : parts;
    return (
      matchesGlob(namespace, workload.namespace) &&
      matchesGlob(kind, workload.kind.toLowerCase()) &&
      matchesGlob(name, workload.name)
    );
  });
}
