import { globSync, readFileSync } from "node:fs";
import path from "node:path";
import ts from "typescript";
import { expect, test } from "vitest";

const ROOT = path.join(import.meta.dirname, "../../..");

/** What a sample may use without importing or declaring it. */
const SURROUNDINGS = `
import * as pulumiModule from "@pulumi/pulumi";
import * as k8sModule from "@pulumi/kubernetes";
import * as own from "pulumi-kubearmor";
declare global {
  const pulumi: typeof pulumiModule, k8s: typeof k8sModule;
  const KubeArmor: typeof own.KubeArmor, StagedRestart: typeof own.StagedRestart, SecurityPolicy: typeof own.SecurityPolicy;
  const config: pulumiModule.Config, provider: k8sModule.Provider, armor: own.KubeArmor, istiod: pulumiModule.Resource;
}`;

/** Each TypeScript block of a page as a module of its own, padded so that its lines keep their numbers. */
function samplesOf(page, markdown): [string, string][] {
  return [...markdown.matchAll(/^ *```(?:ts|typescript)\n(.*?)^ *```/gms)].map((block, index) => [
    // One whose first line names a file can be imported by that name.
    `${page}.samples/${/^\/\/ (\S+\.ts)\n/.exec(block[1])?.[1] ?? `${index}.ts`}`,
    `${"\n".repeat(markdown.slice(0, block.index).split("\n").length)}${block[1]}export {};`,
  ]);
}

function compile(samples): string[] {
  const files = new Map<string, string>(
    [["surroundings.ts", SURROUNDINGS], ...samples].map(([name, text]) => [path.join(ROOT, name), text]),
  );
  const { config } = ts.readConfigFile(path.join(ROOT, "tsconfig.json"), ts.sys.readFile);
  const { options } = ts.parseJsonConfigFileContent(config, ts.sys, ROOT);
  const host = ts.createCompilerHost(options);
  host.readFile = (file) => files.get(file) ?? ts.sys.readFile(file);
  host.fileExists = (file) => files.has(file) || ts.sys.fileExists(file);
  host.directoryExists = (folder) => folder.endsWith(".samples") || ts.sys.directoryExists(folder);
  const program = ts.createProgram([...files.keys()], options, host);
  return [...files.keys()]
    .map((file) => program.getSourceFile(file))
    .flatMap((file) => [...program.getSyntacticDiagnostics(file), ...program.getSemanticDiagnostics(file)])
    .map(({ file, start, messageText }) => {
      const page = path.relative(ROOT, file!.fileName).replace(/\.samples\/.*/, "");
      const { line } = file!.getLineAndCharacterOfPosition(start!);
      return `${page}:${line + 1}: ${ts.flattenDiagnosticMessageText(messageText, " ")}`;
    });
}

test("every TypeScript sample in the manual compiles, and a wrong one would not", { timeout: 300_000 }, () => {
  const pages = globSync(["README.md", "docs/**/*.md", "examples/**/README.md"], { cwd: ROOT });
  const samples = pages.flatMap((page) => samplesOf(page, readFileSync(path.join(ROOT, page), "utf8")));
  const wrong = samplesOf("wrong.md", 'Prose.\n\n```ts\nnew StagedRestart("a", { statefulSets: "yes" });\n```\n');

  expect(samples.length).toBeGreaterThan(0);
  expect(compile([...samples, ...wrong])).toEqual([expect.stringMatching(/^wrong\.md:4: Type '"yes"'/)]);
});
