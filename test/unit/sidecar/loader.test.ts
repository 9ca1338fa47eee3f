import { expect, test } from "vitest";
import { aPolicy, blocking, evaluate, folderOf, podWith } from "./python.ts";

const WEB = "kubearmor-shop_web_app_0a";

const WRITER = `
import threading, types
import apparmor, audits, loader, pods, policies, profiles
apparmor.run_parser, profiles.loaded_profiles = lambda *_: "", lambda: {"${WEB}"}
watch = types.SimpleNamespace(items={"a": pods.read_pod(given["pod"])}, changed=threading.Event(), current=True)
writer, renders, render = profiles.Profiles(None, watch), [], loader.render
loader.render = lambda *args: renders.append(1) or render(*args)
def apply(*objects):
    writer.policies[0].items = {each.uid: each for each in map(policies.read_policy, objects)}
    writer.reconcile()
    return writer.state.loaded["${WEB}"]`;

const run = (program: string, ...policies: object[]) =>
  evaluate(
    `${WRITER}\n${program}`,
    { pod: podWith("a", WEB), policies },
    { APPARMOR_DIR: folderOf({}), OFFERS_DIR: folderOf({}), HOST_POLICIES: "false" },
  );

test("a load renders its profile once, and only the policies that exist are remembered", async () => {
  const versions = [1, 2, 3].map((generation) => blocking("p", `/un"quotable${generation}`, {}, { generation }));
  const program = `
apply(given["policies"][0])
result = [len(renders)]
for version in given["policies"][1:]:
    apply(version)
result += [writer.loader.checked, list(writer.loader.refused)]`;
  expect(await run(program, blocking("q", "/x"), ...versions)).toEqual([1, ["p.3"], ["p.3"]]);
});

test("a listener does not make the rules newer, which would drop an Allow list's denials from the receipt", async () => {
  const program = `
before = apply(*given["policies"])
writer.audit(frozenset([audits.read_request({"policies": ["*"], "everything": []})]))
after = apply(*given["policies"])
result = [len(after.audits), after.since == before.since]`;
  const audit = aPolicy("a", { process: { matchPaths: [{ path: "/y" }] }, action: "Audit" });
  expect(await run(program, blocking("p", "/x"), audit)).toEqual([1, true]);
});
