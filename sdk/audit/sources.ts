/** The manifests among files and folders. */
import { readdirSync, realpathSync, type Stats, statSync } from "node:fs";
import path from "node:path";
import type { InputError } from "../model/errors.ts";
import { STANDARD_INPUT, unreadable } from "./text-file.ts";

export interface Source {
  file: string;
  /** Found in a folder, where files of other kinds are to be expected. */
  found: boolean;
}

const MANIFEST = /\.(?:ya?ml|json)$/i;

function kindOf(stats: Stats | undefined): "file" | "folder" | "stream" {
  if (stats?.isDirectory()) return "folder";
  return stats?.isFile() ? "file" : "stream";
}

const isListed = (name: string): boolean => !name.startsWith(".") && name !== "node_modules";

function* sourcesAt({ file, found }: Source, visited: Set<string>): Generator<Source | InputError, undefined> {
  try {
    const wanted = !found || MANIFEST.test(file);
    const kind = file === STANDARD_INPUT ? "stream" : kindOf(statSync(file, { throwIfNoEntry: wanted }));
    if (found && kind !== "folder" && !(kind === "file" && wanted)) return;
    // A pipe, as `<(helm template …)` gives, has no real path.
    const identity = kind === "stream" ? file : realpathSync(file);
    if (visited.has(identity)) return;
    visited.add(identity);
    if (kind !== "folder") return void (yield { file, found });
    for (const name of readdirSync(file).filter(isListed).sort()) {
      yield* sourcesAt({ file: path.join(file, name), found: true }, visited);
    }
  } catch (error) {
    yield unreadable(file, error);
  }
}

/** Each once, however many links lead to it. What cannot be read gives an error in its place, and the walk goes on. */
export function* sourcesOf(files: readonly (string | Source)[]): Generator<Source | InputError, undefined> {
  const visited = new Set<string>();
  for (const file of files) yield* sourcesAt(typeof file === "string" ? { file, found: false } : file, visited);
}
