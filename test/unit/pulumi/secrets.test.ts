import * as pulumi from "@pulumi/pulumi";
import { expect, test, vi } from "vitest";
import { Agent, Controller } from "../../../components/index.ts";
import { PartialFailure } from "../../../components/lifecycle/host/lifecycle.ts";
import { adapt } from "../../../components/lifecycle/host/provider-adapter.ts";
import { hide } from "../../../components/lifecycle/host/secrets.ts";
import { restart } from "../../../components/lifecycle/restart/restart.ts";
import { warn } from "../../../components/support/log.ts";
import { userError } from "../../../components/support/user-error.ts";
import { InputError } from "../../../sdk/model/errors.ts";
import { revealed, underMocks } from "./mocked.ts";

test.each([
  ['pull "hub.example/a/node:1" failed', ["hub.example", "hub.example/a"], 'pull "[secret]/node:1" failed'],
  ["shop, workshop and shop-2", ["shop"], "[secret], workshop and [secret]-2"],
  ["2 of 32000 on port 3200", ["2", "3200"], "2 of 32000 on port [secret]"],
  ['a b, "a\\nb"', ["a\nb"], '[secret], "[secret]"'],
  ["$& (.*)", ["(.*)"], "$& [secret]"],
])("%j is shown without %j", (text, secrets, shown) => {
  expect(hide(text, secrets)).toBe(shown);
});

const secretsOf = ({ resources }, kind) =>
  revealed(resources.get(`pulumi-nodejs:dynamic/kubearmor:${kind} it`)).secrets;

test("one secret is all that an install's providers hide, and it makes no output secret", async () => {
  const args = {
    registry: pulumi.secret("hub.example"),
    images: { node: "node:24" },
    namespace: "security",
    restart: {},
  };
  const install = await underMocks("KubeArmor", () => args);
  for (const kind of ["Installation", "Readiness", "Coverage", "Verification", "Restart"]) {
    expect(secretsOf(install, kind), kind).toEqual(["hub.example"]);
  }
  expect(install.secretOutputs).toEqual([]);
});

test("the schema's own words and the triggers are not hidden", async () => {
  const args = { triggers: [pulumi.secret("web")], statefulSets: pulumi.secret("restart"), soak: pulumi.secret("30s") };
  expect(secretsOf(await underMocks("StagedRestart", () => args), "Restart")).toBeUndefined();
});

test("the program's own messages hide them, and a Controller's hide those of its Agent", async () => {
  let error;
  const { logs } = await underMocks("Webhook", () => {
    const agent = new Agent("it", { clusterName: pulumi.secret("project-x") });
    const controller = new Controller("it", { agent });
    controller.ref.apply(() => {
      error = userError("project-x failed", agent);
      return warn("project-x is slow", controller);
    });
    return { controller };
  });
  expect([error.message, ...logs]).toEqual(["[secret] failed", expect.stringMatching(/ \[secret\] is slow$/)]);
});

test("a provider hides them in its log, its failures and its report, and takes no change of them for one", async () => {
  const said: string[] = [];
  vi.spyOn(console, "error").mockImplementation(() => undefined);
  vi.spyOn(console, "warn").mockImplementation((line) => void said.push(line));
  const workloads = [{ namespace: "vault", name: "web", outcome: "failed", detail: "vault/web crashed" }];
  const provider = adapt("Restart", {
    ...restart,
    check() {
      throw new InputError("vault is taken");
    },
    diff: async (state, inputs) => (JSON.stringify(state) === JSON.stringify(inputs) ? "none" : "update"),
    async create(_, { log }) {
      log.warn("restarting vault");
      throw new PartialFailure("vault halted", { report: { state: "halted", workloads } });
    },
    delete: () => Promise.reject(new Error("vault is gone")),
  });
  const inputs = { logUrn: "urn", secrets: ["vault"] };

  const { failures } = await provider.check({}, inputs);
  const halt = await provider.create(inputs).catch((error) => error);
  const gone = await provider.delete("id", inputs).catch((error) => error);
  expect([failures![0]!.reason, ...said, ...halt.reasons, gone.message]).toEqual([
    "[secret] is taken",
    expect.stringMatching(/restarting \[secret\]$/),
    "[secret] halted",
    "[secret] is gone",
  ]);
  expect(halt.properties.report.workloads).toEqual([
    { namespace: "[secret]", name: "web", outcome: "failed", detail: "[secret]/web crashed" },
  ]);
  expect(await provider.diff("id", { logUrn: "urn" }, inputs)).toEqual({ changes: false });
});
