import { webhookRule } from "./caught.ts";

export const runtimeRules = webhookRule(
  {
    id: "runtime-rules",
    severity: "note",
    needs: "object",
    summary: "A webhook without rules can be judged only once its controller has filled them in.",
    help: "Its controller may add any rules later. Audit the live cluster.",
  },
  ({ rules }, _, { partial }) => {
    if (rules.length > 0 || partial) return [];
    const message =
      "It has no rules, so it is never called as it stands. If its controller adds them at run time, run " +
      "`pulumi-kubearmor audit` against the cluster to judge those.";
    return [{ severity: "note", message }];
  },
);
