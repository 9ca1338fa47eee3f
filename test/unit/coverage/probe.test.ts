// The throwaway pod's real program. A file's mode stands in for the kernel's denial, and a file for its label.
import { chmodSync, readFileSync, renameSync, writeFileSync, existsSync } from "node:fs";
import net from "node:net";
import path from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { readProbe } from "../../../sdk/kubearmor/install/verify/probe.ts";
import { reservePorts } from "../../sandbox/ports.ts";
import { startProcess, temporaryDirectory } from "../../support/processes.ts";
import { waitFor } from "../../support/wait.ts";

const CONFINED = "kubearmor-default-probe-verify (enforce)\n";

async function start({ denied = false, label = CONFINED, env = {} }) {
  const directory = temporaryDirectory("probe");
  const file = (name: string) => path.join(directory, name);
  const relabel = (text: string) => (writeFileSync(file("draft"), text), renameSync(file("draft"), file("label")));
  relabel(label);
  writeFileSync(file("marked"), `#!/bin/sh\n: > "${file("ran")}"\n`, { mode: denied ? 0o644 : 0o755 });
  const { ports, release } = await reservePorts();
  const running = startProcess("python3", ["-c", readProbe()], {
    env: {
      PATH: process.env.PATH,
      ENFORCER: "apparmor",
      MARKED: file("marked"),
      LABEL_FILE: file("label"),
      ANSWER_FILE: file("answer"),
      READY_ADDRESS: "127.0.0.1",
      READY_PORT: String(ports[0]),
      RULES_SECONDS: "60",
      LEAST_HOLD_SECONDS: "0.2",
      MOST_HOLD_SECONDS: "0.2",
      LINGER_SECONDS: "60",
      ...env,
    },
  });
  onTestFinished(async () => (await running.kill(), release()));
  const isReady = () =>
    new Promise((resolve) => {
      const socket = net.connect(ports[0], "127.0.0.1", () => (socket.destroy(), resolve(true)));
      socket.on("error", () => resolve(false));
    });
  return {
    child: running.child,
    isReady,
    relabel,
    hasRun: () => existsSync(file("ran")),
    deny: () => chmodSync(file("marked"), 0o644),
    answer: async () => [(await running.exited).code, readFileSync(file("answer"), "utf8")],
  };
}

test("it turns Ready only once it is denied, and says that it was stopped", async () => {
  const probe = await start({});
  await waitFor("the marked program to run", probe.hasRun);
  expect(await probe.isReady()).toBe(false);
  probe.deny();
  await waitFor("readiness", probe.isReady);
  probe.child.kill("SIGTERM");
  expect(await probe.answer()).toEqual([0, "stopped"]);
});

test("it gives up when the rules never arrive", async () => {
  const probe = await start({ env: { RULES_SECONDS: "0.3" } });
  expect(await probe.answer()).toEqual([1, "not-denied"]);
});

test("a denial does not count once the profile is gone", async () => {
  const probe = await start({ denied: true, label: "unconfined\n" });
  expect(await probe.answer()).toEqual([1, "lost-profile unconfined"]);
});

test("it notices a profile that is lost after it turned Ready", async () => {
  const probe = await start({ denied: true });
  await waitFor("readiness", probe.isReady);
  probe.relabel("unconfined\n");
  expect(await probe.answer()).toEqual([1, "lost-profile unconfined"]);
});

test("on BPF-LSM it needs no profile, and it ends by itself when nobody stops it", async () => {
  const probe = await start({ denied: true, label: "unconfined\n", env: { ENFORCER: "bpf", LINGER_SECONDS: "0.1" } });
  expect(await probe.answer()).toEqual([1, "abandoned"]);
});
