import { listed, type Rule, violationIf } from "../rule.ts";
import { isKnown, type Truth, Unknown, when } from "../truth.ts";
import { chartOf, flagIsOn, isTrue, isVersionIn, type Part, PART_HOLDERS, partsOf } from "./parts.ts";

const restartsOnStart = (version: Part["tag"]): boolean => isVersionIn(version, "1.4", "1.5.3");

export const controllerRestarts: Rule = {
  id: "kubearmor-controller-restarts",
  severity: "block",
  needs: "object",
  summary: "KubeArmor's controller must not restart pods by itself.",
  help:
    "The controller restarts the fleet, with no regard for budgets or health. Use v1.5.3 or later, with the " +
    "flag off.",
  types: PART_HOLDERS,
  check(subject) {
    const parts = partsOf(subject);
    const oldChart = chartOf(subject) !== undefined && restartsOnStart(subject.body.at("version").knownText());
    const byVersion = parts
      .filter(({ role }) => role === "controller")
      .flatMap(({ tag, path }) => {
        const pinned = typeof tag === "string" && /\d\.\d/.test(tag);
        const unseen = oldChart && !pinned && new Unknown("a chart of that age leaves the controller's version open");
        return violationIf(tag !== undefined && !isKnown(tag) ? tag : unseen || restartsOnStart(tag), {
          severity: "block",
          path,
          message:
            "A KubeArmor controller from v1.4.0 to v1.5.2 deletes every unannotated pod on AppArmor nodes as soon as " +
            "it starts, all at once and past any disruption budget. To fix it, use v1.5.3 or later.",
        });
      });
    const byFlag = parts
      .filter(({ role }) => role === "controller" || role === "operator")
      .flatMap((part) =>
        violationIf(flagIsOn(part, "annotateExisting"), {
          severity: "block",
          path: part.path,
          message:
            "With annotateExisting on, KubeArmor's controller restarts Deployments 5 s apart with no health check, " +
            "and deletes bare pods with no grace period. To fix it, set it to false, and restart with StagedRestart.",
        }),
      );
    return [...byVersion, ...byFlag];
  },
};

/** The agent's environment outranks its flags. */
function annotatesResources(agent: Part): Truth {
  const variable = agent.env.findLast((entry) => entry.at("name").raw === "ANNOTATERESOURCES");
  if (variable?.at("valueFrom").given) return new Unknown("ANNOTATERESOURCES comes from another object");
  const value = variable?.at("value").text();
  return value ? when(value, isTrue) : flagIsOn(agent, "annotateResources");
}

export const agentPatches: Rule = {
  id: "kubearmor-agent-patches",
  severity: "block",
  needs: "object",
  summary: "KubeArmor's agent must not patch workloads.",
  help: "The agents patch every pod template at once. Upgrade, and turn it off.",
  types: PART_HOLDERS,
  check: (subject) =>
    partsOf(subject)
      .filter(({ role }) => role === "agent")
      .flatMap((agent) => {
        const old = isVersionIn(agent.tag, "0", "1.4");
        const [cause, fix] = old
          ? ["Before v1.4.0", "use v1.5.3 or later"]
          : ["With -annotateResources or ANNOTATERESOURCES on", "turn it off, and restart with StagedRestart"];
        return violationIf(old || annotatesResources(agent), {
          severity: "block",
          path: agent.path,
          message:
            `${cause}, KubeArmor's agent patches the pod template of every workload on its node, which restarts them ` +
            `all at once. To fix it, ${fix}.`,
        });
      }),
};

const MOVING_TAG = /^(?:latest|stable|main)(?:-|$)/;

export const unpinnedImage: Rule = {
  id: "kubearmor-unpinned-image",
  severity: "warn",
  needs: "object",
  summary: "KubeArmor's images should be pinned to a version or a digest.",
  help: "A replaced pod runs a release that nobody chose. Pin a version or a digest.",
  types: PART_HOLDERS,
  check(subject) {
    const moving = partsOf(subject).flatMap(({ role, tag, digest, path }) => {
      const match = typeof tag === "string" && !digest && MOVING_TAG.exec(tag);
      return match ? [{ label: `${role} (${match[0].replace("-", "")})`, path }] : [];
    });
    return violationIf(moving.length > 0, {
      severity: "warn",
      path: moving[0]?.path,
      message:
        `A moving tag names the image of KubeArmor's ${listed(moving.map(({ label }) => label))}. Any pod that is ` +
        "replaced may run a new release, with no preview and no way back. To fix it, pin a version or a digest.",
    });
  },
};
