import { cached } from "../../model/cached.ts";
import { KUBEARMOR_APP_LABEL } from "../../model/names.ts";
import type { Field, Path } from "../field.ts";
import { HELM_RELEASE, podTemplateOf, type Subject, WORKLOADS } from "../subject.ts";
import { isKnown, type Maybe, type Truth, Unknown, when } from "../truth.ts";

export type Role = "agent" | "init" | "controller" | "relay" | "operator" | "snitch";

/** One of KubeArmor's containers, as a workload, the operator's configuration or a chart's values describe it. */
export interface Part {
  role: Role;
  /** Absent where the image is not stated. */
  tag?: Maybe<string>;
  digest?: boolean;
  args: Maybe<string>[];
  env: Field[];
  path: Path;
}

const OPERATOR_CONFIG = "KubeArmorConfig.operator.kubearmor.com";
export const PART_HOLDERS = [...WORKLOADS, OPERATOR_CONFIG, HELM_RELEASE];

/**
 * Roles by the last segment of an image's name, which mirrors keep, or by the value of the pod's `kubearmor-app` label.
 */
const ROLES = new Map<unknown, Role>([
  ["kubearmor", "agent"],
  ["kubearmor-init", "init"],
  ["kubearmor-controller", "controller"],
  ["kubearmor-relay", "relay"],
  ["kubearmor-relay-server", "relay"],
  ["kubearmor-operator", "operator"],
  ["kubearmor-snitch", "snitch"],
]);

function readImage(image: Maybe<string> | undefined): { role?: Role } & Pick<Part, "tag" | "digest"> {
  if (image === undefined || !isKnown(image)) return { tag: image };
  const [reference = "", digest] = image.split("@");
  const [name = "", tag = "latest"] = reference.slice(reference.lastIndexOf("/") + 1).split(":");
  return { role: ROLES.get(name.replace(/-ubi$/, "")), tag, digest: digest !== undefined };
}

function workloadParts(workload: Subject): Part[] {
  const template = podTemplateOf(workload);
  const containers = ["containers", "initContainers"].flatMap((key) => template.at("spec", key).items());
  const images = containers.map((container) => readImage(container.at("image").text()));
  const labelled = ROLES.get(template.at("metadata", "labels", KUBEARMOR_APP_LABEL).raw);
  // An image that was renamed, or that a patch leaves out, is told by its pod's label or its workload's name.
  const renamed = images.some(({ role }) => role === labelled) ? undefined : labelled;
  return containers.flatMap((container, index) => {
    const patched = workload.partial && !container.at("image").given ? ROLES.get(workload.name) : undefined;
    const { role = patched ?? (index === 0 ? renamed : undefined), ...image } = images[index] ?? {};
    if (!role) return [];
    const args = [...container.at("command").texts(), ...container.at("args").texts()];
    return [{ role, ...image, args, env: container.at("env").items(), path: container.path }];
  });
}

/** The parts that both the chart and the operator deploy: the key of each in their settings, and its default tag. */
const DEPLOYED = [
  { role: "agent", key: "kubearmor", defaultTag: "stable" },
  { role: "init", key: "kubearmorInit", defaultTag: "stable" },
  { role: "controller", key: "kubearmorController", defaultTag: "latest" },
  { role: "relay", key: "kubearmorRelay", defaultTag: "latest" },
] as const;

/** One part, as the spec of a KubeArmorConfig describes it. */
function configPart(spec: Field, role: Role, key: string): Part {
  const field = spec.at(`${key}Image`);
  const image = readImage(field.at("image").text() || undefined);
  return { ...image, role, args: field.at("args").texts(), env: field.at("env").items(), path: field.path };
}

function operatorParts({ body, partial }: Subject): Part[] {
  return DEPLOYED.map(({ role, key, defaultTag }) => {
    const part = configPart(body.at("spec"), role, key);
    return partial ? part : { ...part, tag: part.tag ?? defaultTag };
  });
}

export type Chart = "kubearmor" | "kubearmor-operator";

/** Which of KubeArmor's charts a Helm release installs. Its `chart` may be a name, a path, an archive or a URL. */
export function chartOf({ type, body }: Subject): Chart | undefined {
  const chart = type === HELM_RELEASE ? body.at("chart").knownText()?.toLowerCase() : undefined;
  const match = /(?:^|\/)kubearmor(-?operator)?(?:[-:]v?\d[^/]*|\.tgz|\/)?$/.exec(chart ?? "");
  return match ? (match[1] ? "kubearmor-operator" : "kubearmor") : undefined;
}

function releaseParts(release: Subject): Part[] {
  const values = release.body.at("values");
  // A value that is left out may be in a file that cannot be seen.
  const byDefault = (tag: string): string | undefined =>
    release.body.at("valueYamlFiles").items().length > 0 ? undefined : tag;
  const part = (role: Role, field: Field, tag: Maybe<string> | undefined, args: Maybe<string>[]): Part => ({
    role,
    tag,
    digest: typeof tag === "string" && tag.includes("@"),
    args,
    env: [],
    path: field.path,
  });
  const chart = chartOf(release);
  if (chart === "kubearmor") {
    return DEPLOYED.flatMap(({ role, key, defaultTag }) => {
      if (role === "relay" && values.at(key, "enabled").raw === false) return [];
      const args = role === "agent" ? values.at(key, "args").texts() : [];
      return part(role, values.at(key), values.at(key, "image", "tag").text() ?? byDefault(defaultTag), args);
    });
  }
  if (!chart) return [];
  const operator = values.at("kubearmorOperator");
  const flags = ["annotateExisting", "annotateResource"].flatMap((name) => {
    const value = operator.at(name).text();
    return value === undefined ? [] : [isKnown(value) ? `--${name}=${value}` : value];
  });
  const pinning = values.at("imagePinning");
  const deployed = DEPLOYED.map(({ role, key, defaultTag }): Part => {
    const configured = configPart(values.at("kubearmorConfig"), role, key);
    const pinned = pinning.raw === true ? values.at("kubearmor", "images", key, "tag").text() : pinning.unknown;
    // Without autoDeploy, a KubeArmorConfig of its own says what runs.
    const fallback = values.at("autoDeploy").raw === true ? byDefault(defaultTag) : undefined;
    return { ...configured, tag: pinned ?? configured.tag ?? fallback };
  });
  const tag = operator.at("image", "tag").text() || undefined;
  return [part("operator", operator, tag, [...flags, ...operator.at("args").texts()]), ...deployed];
}

const read = new WeakMap<object, Part[]>();

export function partsOf(subject: Subject): Part[] {
  return cached(read, subject, () => {
    if (subject.type === HELM_RELEASE) return releaseParts(subject);
    return subject.type === OPERATOR_CONFIG ? operatorParts(subject) : workloadParts(subject);
  });
}

export function isTrue(text: string): Truth {
  if (text.includes("$")) return new Unknown("the setting comes from a variable");
  return /^(?:1|t|true)$/i.test(text);
}

/** A Go boolean flag: the last one wins, and a bare one is true. The operator adds dashes where they are missing. */
export function flagIsOn({ args }: Part, name: string): Truth {
  const flag = new RegExp(`^-{0,2}${name}(?:=(.*))?$`);
  // A shell wrapper holds the whole command line in one argument.
  const words = args.flatMap<Maybe<string>>((arg) => (isKnown(arg) ? arg.split(/\s+/) : [arg]));
  const last = words.findLast((word) => !isKnown(word) || flag.test(word));
  return last !== undefined && when(last, (word) => isTrue(flag.exec(word)?.[1] ?? "true"));
}

/** Whether `tag` is a version from `first` up to, but not including, `end`. A release candidate counts as its release. */
export function isVersionIn(tag: Part["tag"], first: string, end: string): boolean {
  const version = typeof tag === "string" ? /^v?(\d+\.\d+(?:\.\d+)?)/.exec(tag)?.[1] : undefined;
  const isBefore = (bound: string): boolean => (version ?? "").localeCompare(bound, "en", { numeric: true }) < 0;
  return !isBefore(first) && isBefore(end);
}
