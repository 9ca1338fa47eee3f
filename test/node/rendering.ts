/** Compares the rules that the sidecar has loaded for a pod with those that the real agent offered for it. */
import { expect } from "vitest";
import { BASELINE_NAMES, baselineArgs, baselinePolicy } from "../../sdk/policies/baseline.ts";
import { LAUNCHER, MARKED, OTHER, type RealNode } from "./harness/index.ts";
import { agentPod, IN_SHOP, profileNameOf } from "./scenario.ts";

const apiVersion = "security.kubearmor.com/v1";
const fromSource = [{ path: LAUNCHER }];
const FLAGS = [{}, { readOnly: true }, { ownerOnly: true }, { readOnly: true, ownerOnly: true }];

/** Every kind of rule, with every flag that it can have. */
const everyKind = (more: object = {}) => ({
  process: {
    matchPaths: [{ path: MARKED }, { path: OTHER, ownerOnly: true }, { execname: "nc" }].map((r) => ({
      ...r,
      ...more,
    })),
    matchDirectories: [{ dir: "/opt/" }, { dir: "/srv/", recursive: true }].map((rule) => ({ ...rule, ...more })),
  },
  file: {
    matchPaths: FLAGS.map((flags, index) => ({ path: `/etc/file-${index}`, ...flags, ...more })),
    matchDirectories: FLAGS.map((flags, index) => ({ dir: `/var/${index}/`, recursive: index > 1, ...flags, ...more })),
  },
  network: { matchProtocols: ["udp", "ICMP", "raw"].map((protocol) => ({ protocol, ...more })) },
  capabilities: { matchCapabilities: [{ capability: "net_raw", fromSource }] },
});

const PATTERNS = {
  process: { matchPatterns: [{ pattern: "/usr/*/py*" }] },
  file: { matchPatterns: [{ pattern: "/**/*.key" }] },
};

const policy = (name: string, action: string, rules: object, selector: object = { matchLabels: IN_SHOP.labels }) => ({
  apiVersion,
  kind: "KubeArmorPolicy",
  metadata: { name },
  spec: { selector, action, ...rules },
});

const blocking = (name: string, selector: object) =>
  policy(name, "Block", { process: { matchPaths: [{ path: `/bin/${name}` }] } }, selector);
const byLabel = (operator: string, value: string) => ({
  matchExpressions: [{ key: "label", operator, values: [value] }],
});
const ofContainer = (names: string) => ({ matchLabels: { ...IN_SHOP.labels, "kubearmor.io/container.name": names } });

/** For a pod with the labels of `IN_SHOP`, in a namespace whose postures are `block`. */
export const POLICY_SETS: Record<string, object[]> = {
  "Block rules": [policy("kinds", "Block", everyKind()), policy("patterns", "Block", PATTERNS)],
  "Allow lists": [policy("kinds", "Allow", everyKind()), policy("patterns", "Allow", PATTERNS)],
  "Block rules with a source": [
    policy("kinds", "Block", everyKind({ fromSource })),
    policy("common", "Block", { file: { matchPaths: [{ path: "/etc/common" }, { path: "/var/3/below/it" }] } }),
  ],
  "Allow lists with a source": [
    policy("kinds", "Allow", everyKind({ fromSource })),
    policy("common", "Allow", { process: { matchPaths: [{ path: "/app" }, { path: LAUNCHER }] } }),
  ],
  "actions of a section and of a rule, and AppArmor's own rules": [
    policy("actions", "Audit", {
      process: { action: "Block", matchPaths: [{ path: MARKED }, { path: OTHER, action: "Audit" }] },
      file: { matchPaths: [{ path: "/etc/audited" }, { path: "/etc/blocked", action: "Block" }] },
      apparmor: "deny /etc/native w,",
    }),
  ],
  selectors: [
    blocking("in", byLabel("In", "tier=shop")),
    blocking("in-other", byLabel("In", "tier=other")),
    blocking("not-in", byLabel("NotIn", "tier=shop")),
    blocking("not-in-other", byLabel("NotIn", "tier=other")),
    blocking("container", ofContainer("[app]")),
    blocking("other-container", ofContainer("[other]")),
  ],
  "the baseline": BASELINE_NAMES.map((name) => ({
    apiVersion,
    ...baselinePolicy(baselineArgs.parse({ action: "Block" }), name),
  })),
};

/** Each rule as "PROFILE: RULE". Quotes, `audit` and layout make no difference to what is denied. */
function rulesIn(text: string, name: string): string[] {
  const plain = text.replaceAll(name, "NAME").replace(/#.*|"|\baudit |flags=\(.*?\)/g, "");
  const within: string[] = [];
  return plain.split(/(?<=,|\s[{}])[ \t]*\n/).flatMap((part) => {
    const statement = part.trim().replace(/\s+/g, " ");
    if (statement.endsWith(" {")) within.push(statement.split(" ")[1]!);
    else if (statement === "}") within.pop();
    else if (statement) return `${within.join("//")}: ${statement}`;
    return [];
  });
}

export async function renderingsOf(node: RealNode, pod: any) {
  const [name, { uid }] = [profileNameOf(pod), (await agentPod(node)).metadata];
  const offered = `/var/lib/kubelet/pods/${uid}/volumes/*empty-dir/agent-profiles/offered/${name}`;
  const [agent, sidecar] = await Promise.all(
    [offered, `/etc/apparmor.d/${name}`].map((file) => node.vm.sh(`cat ${file}`)),
  );
  return { agent: agent!, sidecar: sidecar!, name };
}

const profileIn = (rule: string) => rule.slice(0, rule.indexOf(": "));
const withoutProfile = (rule: string) => rule.slice(rule.indexOf(": "));

/** Takes what each writes with no policy for its base. Gives a function for what policies have added since. */
export async function policyRules(node: RealNode, pod: any) {
  const base = await renderingsOf(node, pod);
  expect(base.agent).toContain("Dispatcher profile");
  const added = (text: string, baseText: string) => {
    // An Allow list shows in the absence of one of these.
    const common = rulesIn(baseText, base.name)
      .map(withoutProfile)
      .filter((rule) => !/^: (file|network|capability),$/.test(rule));
    return [...new Set(rulesIn(text, base.name).filter((rule) => !common.includes(withoutProfile(rule))))].sort();
  };
  return async () => {
    const { agent, sidecar } = await renderingsOf(node, pod);
    const agents = added(agent, base.agent);
    // The sidecar also keeps the profiles of earlier sources, and writes one that the agent forgets under ownerOnly.
    const profiles = new Set(agents.map(profileIn));
    return { agent: agents, sidecar: added(sidecar, base.sidecar).filter((rule) => profiles.has(profileIn(rule))) };
  };
}
