import { Field } from "./field.ts";
import { AGENT_UPGRADE, HELM_RELEASE, STAGED_RESTART, type Subject, subjectsOf, typeOf } from "./subject.ts";

/** A Pulumi resource, as a policy or an exported stack shows it. */
export interface Resource {
  type: string;
  name: string;
  props: Record<string, unknown>;
}

/** What `StagedRestart` registers: as a dynamic resource, and through the plugin for other languages. */
const RESTART_TOKENS = ["pulumi-nodejs:dynamic/kubearmor:Restart", "kubearmor:lifecycle:Restart"];

/** What `Agent` registers before its DaemonSets, where a refusal still comes in time. */
const UPGRADE_TOKENS = ["pulumi-nodejs:dynamic/kubearmor:AgentRelease", "kubearmor:lifecycle:AgentRelease"];

/** Also a CustomResource's, which is `kubernetes:<apiVersion>:<kind>`. */
const KUBERNETES_TOKEN = /^kubernetes:(?:core\/)?([^:]+):(.+?)(Patch)?$/;

/** The type of the subjects in a resource of this type; "List" where they can be of any. */
export function subjectTypeOf(token: string): string | undefined {
  if (RESTART_TOKENS.includes(token)) return STAGED_RESTART;
  if (UPGRADE_TOKENS.includes(token)) return AGENT_UPGRADE;
  const [, apiVersion, kind] = KUBERNETES_TOKEN.exec(token) ?? [];
  return apiVersion && kind && typeOf(apiVersion, kind.replace(/(?<=.)List$/, ""));
}

export function subjectsOfResource({ type: token, name, props }: Resource): Subject[] {
  const type = subjectTypeOf(token);
  if (type === STAGED_RESTART || type === AGENT_UPGRADE || type === HELM_RELEASE) {
    const id = `${type.slice(0, type.indexOf("."))}/${name}`;
    return [{ id, type, apiVersion: "", name, body: new Field(id, props), partial: false, path: [] }];
  }
  const [, apiVersion, kind, patch] = KUBERNETES_TOKEN.exec(token) ?? [];
  return type ? subjectsOf(props, { apiVersion, kind, name, partial: patch !== undefined }) : [];
}

export interface StackName {
  project: string;
  stack: string;
}

/** From `urn:pulumi:<stack>::<project>::…`. */
export function stackOf(urn: string): StackName {
  const [stack = "", project = ""] = urn.replace("urn:pulumi:", "").split("::");
  return { project, stack };
}
