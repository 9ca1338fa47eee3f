import { milliseconds } from "../../model/duration.ts";
import { type Rule, violationIf } from "../rule.ts";
import { AGENT_UPGRADE } from "../subject.ts";

export const unguardedUpgrade: Rule = {
  id: "upgrade-unguarded",
  severity: "warn",
  summary: "An upgrade of KubeArmor's agents should keep its stages, and time to watch its canaries.",
  help: "An agent that fails after it is Ready reaches every node. Keep the defaults.",
  needs: "object",
  types: [AGENT_UPGRADE],
  check({ body }) {
    const rollout = body.at("rollout");
    if (rollout.raw === false) {
      const message =
        "Its rollout is false, so a release that fails after it is Ready, or that harms the applications, reaches " +
        "every node and stays there. To fix it, remove rollout: false.";
      return [{ severity: "warn", path: rollout.path, message }];
    }
    const [soak, bake] = [rollout.at("soak"), rollout.at("bake")];
    const isZero = (text?: string): boolean => text !== undefined && milliseconds(text) === 0;
    return violationIf(isZero(soak.knownText()) && (!bake.given || isZero(bake.knownText())), {
      severity: "warn",
      path: soak.path,
      message:
        "Its rollout has neither a soak nor a bake, so no canary is watched once it is Ready. To fix it, give soak a " +
        'duration, such as "30s".',
    });
  },
};
