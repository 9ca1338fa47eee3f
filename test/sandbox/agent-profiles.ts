// How KubeArmor's agent writes AppArmor profiles, with the faults that a real node showed. Of a policy it writes only
// the Block rules on paths.
import { execFile } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import { promisify } from "node:util";
import type { Api } from "./api.ts";
import { Mirror } from "./mirror.ts";
import type { SimulatedNode } from "./nodes.ts";
import { runParser } from "./parser.ts";
import { policySelects, profilesKnownFor, workloadOf } from "./pods.ts";
import { imageEnvironment } from "./sidecar.ts";

/** Where things of the agent's container are on this machine. */
export interface AgentFiles {
  /** Its /etc/apparmor.d. */
  folder: string;
  /** An `apparmor_parser` that comes before the image's own. */
  shadowParser?: string;
}

const heading = (name: string): string => `## == ${name} == ##`;
const section = (name: string, ...lines: string[]): string[] => [
  heading(`${name} START`),
  ...lines,
  heading(`${name} END`),
];

function profile(name: string, loose: boolean, body: string[]): string[] {
  const more = loose ? [heading("For privileged workloads"), "mount,", "ptrace,"] : [];
  return [
    `profile ${name} flags=(attach_disconnected,mediate_deleted) {`,
    ...section("PRE", "#include <abstractions/base>", ...more, "file,", "network,", "capability,"),
    ...body,
    ...section("POST", ...(loose ? [] : ["deny mount,"])),
    "}",
  ];
}

const file = (lines: string[]): string =>
  [heading("Managed by KubeArmor"), "#include <tunables/global>", ...lines, ""].join("\n");

const placeholder = (name: string, loose: boolean): string => file(profile(name, loose, section("POLICY")));

function dispatcher(name: string, loose: boolean, policies: any[], more: string[]): string {
  const denials = (kind: string, mask: string): string[] =>
    policies.flatMap(({ spec }) =>
      (spec[kind]?.matchPaths ?? [])
        .filter((rule: any) => rule.path && (rule.action ?? spec.action ?? "Block") === "Block")
        .map((rule: any) => `deny ${rule.path} ${mask},`),
    );
  const body = [
    ...section("File/Dir", ...denials("file", "rw")),
    ...section("DISPATCHER", ...denials("process", "x")),
    ...more,
  ];
  return file(section("Dispatcher profile", ...profile(name, loose, body)));
}

/** Any added capability earns the loose profile, but only under the agent's own name for it. */
function isLoose(pod: any, name: string): boolean {
  return pod.spec.containers.some(
    ({ name: container, securityContext: { privileged, capabilities } = {} as any }: any) =>
      (privileged || capabilities?.add?.length > 0) &&
      name === `kubearmor-${pod.metadata.namespace}-${workloadOf(pod).name}-${container}`,
  );
}

/** One run of one agent. */
export class AgentProfiles {
  readonly #node: SimulatedNode;
  readonly #files: AgentFiles;
  readonly #policies: Mirror[];
  /** Whether each profile that it has registered is loose. */
  readonly #registered = new Map<string, boolean>();
  #work: Promise<unknown>;

  /** It begins once its predecessor has ended. */
  constructor(node: SimulatedNode, api: Api, files: AgentFiles, predecessor: Promise<unknown>) {
    this.#node = node;
    this.#files = files;
    this.#policies = ["KubeArmorPolicy", "KubeArmorClusterPolicy"].map(
      (kind) => new Mirror(api, "/apis/security.kubearmor.com/v1", kind.toLowerCase().replace(/y$/, "ies"), kind),
    );
    this.#work = Promise.all([predecessor, ...this.#policies.map((mirror) => mirror.startWhenServed())]);
    for (const mirror of this.#policies) mirror.subscribe((policy) => this.#policyChanged(policy));
  }

  /** Resolves when it has written all that it was told of. */
  get idle(): Promise<unknown> {
    return this.#work;
  }

  textOf(name: string): string | undefined {
    const target = path.join(this.#files.folder, name);
    return existsSync(target) ? readFileSync(target, "utf8") : undefined;
  }

  /** Each profile begins as a placeholder, even one that has rules in the kernel. */
  register(pod: any): void {
    for (const name of profilesKnownFor(pod).filter((it) => !this.#registered.has(it))) {
      const loose = isLoose(pod, name);
      this.#registered.set(name, loose);
      this.#write(name, () => placeholder(name, loose));
    }
  }

  /** Only a running container's profile is written, and for this pod's labels, whoever shares it. */
  update(pod: any): void {
    const isEnforced = !["audited", "disabled"].includes(pod.metadata.annotations?.["kubearmor-policy"]);
    const selecting = () => this.#policies.flatMap((it) => it.all()).filter((it) => policySelects(it, pod));
    for (const { profile: name = "" } of this.#node.kernel.processes(pod)) {
      const loose = this.#registered.get(name);
      if (loose === undefined) continue;
      this.#write(name, () => dispatcher(name, loose, isEnforced ? selecting() : [], this.#node.agent.moreTemplate));
    }
  }

  /** One that is asked to stop empties every profile. One that is killed leaves them. */
  end({ cleanly }: { cleanly: boolean }): void {
    for (const mirror of this.#policies) mirror.stop();
    if (cleanly) for (const [name, loose] of this.#registered) this.#write(name, () => placeholder(name, loose));
  }

  #policyChanged({ metadata: { namespace } }: any): void {
    for (const pod of this.#node.agent.pods()) {
      if (!namespace || pod.metadata.namespace === namespace) this.update(pod);
    }
  }

  #write(name: string, render: () => string): void {
    const { folder, shadowParser } = this.#files;
    const target = path.join(folder, name);
    const args = ["-r", "-W", target];
    this.#work = this.#work.then(async () => {
      const text = render();
      if (text.includes("Dispatcher") && this.textOf(name) === text) return;
      writeFileSync(target, text);
      if (!shadowParser) return void runParser(this.#node.kernel, args);
      await promisify(execFile)(shadowParser, args, { env: await imageEnvironment(this.#node.kernel) });
    });
  }
}
