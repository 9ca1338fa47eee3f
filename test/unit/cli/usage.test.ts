import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { ISOLATED, MAIN, runCommand } from "../../support/command.ts";
import { startProcess } from "../../support/processes.ts";

const read = (file) => readFileSync(new URL(`../../../${file}`, import.meta.url), "utf8");
const captures = (text, pattern) => [...text.matchAll(pattern)].map(([, captured]) => captured);

/** The manual gives these below its table. */
const CLUSTER_FLAGS = ["--kubeconfig", "--context"];

/** Each command that does something, with its flags. */
async function commandsInHelp(words = []) {
  const { stdout, code } = await runCommand(...words, "--help");
  expect(code).toBe(0);
  const subcommands = captures(stdout.split("\nCommands:\n")[1] ?? "", /^ {2}(?!help)([a-z]+)/gm);
  if (subcommands.length === 0) return [[words.join(" "), captures(stdout, /^ {2}(--[a-z-]+)/gm).sort()]];
  return (await Promise.all(subcommands.map((word) => commandsInHelp([...words, word])))).flat();
}

test("the manual has every command and flag of --help, and no other", async () => {
  const [manual] = read("docs/command.md").split("\n## ");
  const documented = [...manual.matchAll(/^\| `([a-z][a-z ]*[a-z])[^|]*\|([^|]*)\|/gm)].map(([, command, flags]) => [
    command,
    [...captures(flags, /`(--[a-z-]+)`/g), "--json", ...(command === "policy init" ? [] : CLUSTER_FLAGS)].sort(),
  ]);
  expect(Object.fromEntries(documented)).toEqual(Object.fromEntries(await commandsInHelp()));
});

test("--help loads no package but commander, and nothing that plans or connects", async () => {
  const spy = `import { registerHooks } from "node:module";
    registerHooks({ load: (url, context, next) => (console.error(url), next(url, context)) });`;
  const args = ["--import", `data:text/javascript,${encodeURIComponent(spy)}`, MAIN, "--help"];
  const { stderr } = await startProcess(process.execPath, args, { env: ISOLATED }).exited;
  expect(new Set(captures(stderr, /node_modules\/([^/]+)/g))).toEqual(new Set(["commander"]));
  expect(stderr).not.toMatch(/sdk\/(cluster|run|plan)\//);
});

test("--version is the package's", async () => {
  expect((await runCommand("--version")).stdout).toBe(`${JSON.parse(read("package.json")).version}\n`);
});

test.concurrent.each([
  [[], "Usage: pulumi-kubearmor"],
  [["stats"], "Did you mean status?"],
  [["plan", "--jsno"], "Did you mean --json?"],
  [["plan", "policy.yaml"], "too many arguments"],
  [["status", "--run"], "argument missing"],
  [["coverage", "--min", "101"], "from 0 to 100"],
  [["coverage", "--min", ""], "from 0 to 100"],
  [["pause", "--context", "eu", "--context", "us"], "takes one cluster"],
  [["verify", "--timeout", "5"], "timeout: expected a duration"],
  [["retry"], "missing required argument 'workload'"],
  [["retry", "cart"], 'expected "namespace/name"'],
  [["plan", "--policy", "missing.yaml"], "missing.yaml: cannot be read"],
  [["status", "--kubeconfig", "missing.yaml"], "missing.yaml"],
  [["plan", "--policy", "\u001b[2Jmissing.yaml"], "missing.yaml"],
])("%j exits with 2, and says why on standard error alone", async (args, expected) => {
  const { code, stdout, stderr } = await runCommand(...args);
  expect({ code, stdout }).toEqual({ code: 2, stdout: "" });
  expect(stderr).toContain(expected);
  expect(stderr).not.toMatch(/^ +at /m);
  expect(stderr).not.toContain("\u001b");
});
