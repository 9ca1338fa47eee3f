/** The rules that an enforcer takes, and that then match nothing. Each cause is a clause, followed by the way out. */
import { posix } from "node:path";
import type { Container, PodSpec } from "../model/kubernetes.ts";
import type { FlatRule } from "../model/security-policy/flatten.ts";
import { linkedProgramsOf, throughFolderLink } from "../model/security-policy/links.ts";
import { coversPath } from "../model/security-policy/paths.ts";
import { directoriesDownTo } from "./unenforced.ts";

/** What a container's spec says of where rules can take hold. */
export interface Place {
  /** The program that the runtime starts, where that is known and the node has AppArmor. */
  entryPoint?: string;
  /** The folders whose files the kubelet keeps as links, so that it can replace them all at once. */
  linkedFolders: string[];
}

const TOKEN_FOLDER = "/run/secrets/kubernetes.io/serviceaccount/";
const throughRun = (path: string): string => path.replace(/^\/var\/run\//, "/run/");

/** Where only the cluster's defaults are known. */
export const ANY_PLACE: Place = { linkedFolders: [TOKEN_FOLDER] };

/** A running pod's mounts are not kept, so they are read from `template`. */
export function placeOf({ name, command }: Container, template: PodSpec, enforcer?: string): Place {
  const mounts = template.containers.find((each) => each.name === name)?.volumeMounts ?? [];
  const isLinked = (name: string): boolean =>
    template.volumes?.some(
      (each) => each.name === name && (each.secret ?? each.configMap ?? each.projected ?? each.downwardAPI),
    ) ?? false;
  const folders = mounts
    .filter(({ name, subPath, subPathExpr }) => !subPath && !subPathExpr && isLinked(name))
    .map(({ mountPath }) => throughRun(posix.join(mountPath, "/")))
    // Another volume may be mounted inside, with real files.
    .filter(
      (folder) => !mounts.some(({ mountPath }) => mountPath.length > folder.length && mountPath.startsWith(folder)),
    );
  return { entryPoint: enforcer === "apparmor" ? command?.[0] : undefined, linkedFolders: [TOKEN_FOLDER, ...folders] };
}

function whyEntryPoint({ source }: FlatRule, { entryPoint }: Place): string | undefined {
  if (source === undefined || entryPoint === undefined) return undefined;
  const isIt = [entryPoint, throughFolderLink(entryPoint)].includes(source) || posix.basename(source) === entryPoint;
  return isIt
    ? `its fromSource ${source} is the container's entry point, which AppArmor does not know as a source. Leave fromSource out.`
    : undefined;
}

const hasPath = ({ by }: FlatRule): boolean => by === "path" || by === "dir";

function whyVolumeLink(rule: FlatRule, { linkedFolders }: Place): string | undefined {
  if (!hasPath(rule)) return undefined;
  const target = throughRun(rule.target);
  const folder = linkedFolders.find((each) => target.startsWith(each) && !target.startsWith(`${each}..`));
  if (folder === undefined || (target === folder && rule.recursive)) return undefined;
  return `the files in ${folder} are symbolic links, and a rule goes by the real path. Name that directory, with recursive: true.`;
}

const linkedTo = (path: string, real: string, where: string): string =>
  `${path} leads through a symbolic link in ${where}, and a rule goes by the real path. Name ${real} too.`;

function whyRunLink(rule: FlatRule): string | undefined {
  const real = throughRun(rule.target);
  return hasPath(rule) && real !== rule.target ? linkedTo(rule.target, real, "nearly every image") : undefined;
}

/** Why the rule has no effect in this container, where that can be known without its image. */
export function whyIneffective(rule: FlatRule, place: Place): string | undefined {
  return whyEntryPoint(rule, place) ?? whyVolumeLink(rule, place) ?? whyRunLink(rule);
}

/** A rule can lose its effect through what is particular to a place only if the two share one of these keys. */
export function keysOfPlace({ entryPoint, linkedFolders }: Place): string[] {
  const own = linkedFolders.filter((folder) => folder !== TOKEN_FOLDER);
  return entryPoint ? [posix.basename(entryPoint), ...own] : own;
}

export function keysOfRule(rule: FlatRule): string[] {
  const folders = hasPath(rule) ? directoriesDownTo(throughRun(rule.target)) : [];
  return rule.source ? [posix.basename(rule.source), ...folders] : folders;
}

/** The real paths that `path` has in the common images, if it is a link there. */
function realPathsOf(path: string): string[] {
  const isInSystem = /^(?:\/usr)?\/bin\/[^/]+$/.test(path);
  const programs = isInSystem ? linkedProgramsOf(posix.basename(path)) : [];
  if (programs.length > 0) return programs.map((name) => (name === "busybox" ? "/bin/busybox" : `/usr/bin/${name}`));
  const real = throughFolderLink(path);
  // These are Alpine's, where no folder is merged into /usr.
  return real && !/\/(?:busybox|apk|ld-musl[^/]*)$/.test(path) ? [real] : [];
}

/** Whether one of `rules` does for the real path what `rule` was meant to. Then the policy names both, as it should. */
export function hasRealPathToo(rule: FlatRule, rules: FlatRule[]): boolean {
  const real = realPathsOf(rule.target).map((path) => path.replace(/\.N$/, "."));
  const covers = (other: FlatRule, path: string): boolean =>
    other.target === path || coversPath(other, path) || (path.endsWith(".") && other.target.startsWith(path));
  return rules.some(
    (other) =>
      other.section === rule.section && other.action === rule.action && real.some((path) => covers(other, path)),
  );
}

/** The same of a link that many images have, and some do not. */
export function whyOftenIneffective(rule: FlatRule, rules: FlatRule[]): string | undefined {
  const { target, source = "" } = rule;
  const [real] = hasPath(rule) && !hasRealPathToo(rule, rules) ? realPathsOf(target) : [];
  if (real) return linkedTo(target, real, "many images");
  const sources = realPathsOf(source);
  const isNamed = rules.some((other) => other.target === target && sources.includes(other.source ?? ""));
  return sources[0] && !isNamed ? `its fromSource ${linkedTo(source, sources[0], "many images")}` : undefined;
}
