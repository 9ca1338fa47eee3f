import { execFileSync } from "node:child_process";
import { readFileSync, symlinkSync, writeFileSync } from "node:fs";
import path from "node:path";
import ts from "typescript";
import { beforeAll, describe, expect, test } from "vitest";
import { SIGNATURES } from "../../../components/settings/signatures.ts";
import { inputsSource, outputsSource } from "../../../scripts/interfaces/index.ts";
import { temporaryDirectory } from "../../support/processes.ts";
import { lacksHistory, LAST_RELEASE } from "../../support/release.ts";

const ROOT = path.join(import.meta.dirname, "../../..");
const INDEX = path.join(ROOT, "components/index.ts");
const TYPED = path.join(ROOT, "test/fixtures/typed-program.ts");

test("components/types is what the schemas give (`npm run update:api` rewrites it)", async () => {
  await expect(await inputsSource()).toMatchFileSnapshot(path.join(ROOT, "components/types/inputs.ts"));
  await expect(await outputsSource()).toMatchFileSnapshot(path.join(ROOT, "components/types/outputs.ts"));
});

/** Whatever the last release's types admitted is still admitted, and its outputs keep their types. */
const AGAINST_LAST_RELEASE = `
import type * as old from "./components/index.ts";
import type * as now from "pulumi-kubearmor";
type Fits<Old extends Now, Now> = [Old, Now];
export type All = [
  Fits<old.StagedRestartArgs, now.StagedRestartArgs>,
  Fits<old.SecurityPolicyArgs, now.SecurityPolicyArgs>,
  Fits<old.HardeningBaselineArgs, now.HardeningBaselineArgs>,
  Fits<old.InjectionWebhookArgs, now.InjectionWebhookArgs>,
  Fits<old.KubeArmorArgs, now.KubeArmorArgs>,
  Fits<old.AgentArgs, now.AgentArgs>,
  Fits<Omit<old.ControllerArgs, "agent">, Omit<now.ControllerArgs, "agent">>,
  Fits<Omit<old.WebhookArgs, "controller">, Omit<now.WebhookArgs, "controller">>,
  Fits<now.Agent["ref"], old.Agent["ref"]>,
  Fits<now.Controller["ref"], old.Controller["ref"]>,
  Fits<now.Outcome, old.Outcome>,
];`;

describe("to the compiler", { timeout: 300_000 }, () => {
  let program: ts.Program;
  const release = temporaryDirectory("release");
  const compatibility = path.join(release, "compatibility.ts");

  beforeAll(() => {
    if (!lacksHistory) {
      const archive = execFileSync("git", ["archive", LAST_RELEASE, "package.json", "components", "sdk"], {
        cwd: ROOT,
        maxBuffer: Infinity,
      });
      execFileSync("tar", ["-x"], { cwd: release, input: archive });
      symlinkSync(path.join(ROOT, "node_modules"), path.join(release, "node_modules"));
      writeFileSync(compatibility, AGAINST_LAST_RELEASE);
    }
    const { config } = ts.readConfigFile(path.join(ROOT, "tsconfig.json"), ts.sys.readFile);
    const { options } = ts.parseJsonConfigFileContent(config, ts.sys, ROOT);
    program = ts.createProgram([INDEX, TYPED, ...(lacksHistory ? [] : [compatibility])], { ...options, rootDir: "/" });
  }, 300_000);

  const errorsIn = (file: string): string[] =>
    program.getSemanticDiagnostics(program.getSourceFile(file)).map(({ start, messageText }) => {
      const line = readFileSync(file, "utf8").slice(0, start).split("\n").length;
      return `${line}: ${ts.flattenDiagnosticMessageText(messageText, "\n")}`;
    });

  test("Kubernetes' input types and Outputs fit, and what must be plain is refused", () => {
    expect(errorsIn(TYPED)).toEqual([]);
  });

  test.skipIf(lacksHistory)("the types of the last release still fit", () => {
    expect(errorsIn(compatibility)).toEqual([]);
  });

  test("every argument and output, at any depth, is a documented field of a named type", () => {
    const checker = program.getTypeChecker();
    const exported = checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(INDEX)!)!);
    const isOurs = (symbol?: ts.Symbol): boolean =>
      symbol?.declarations?.some((node) => !node.getSourceFile().fileName.includes("node_modules")) ?? false;
    const fields = new Map<string, string>();
    const seen = new Set<ts.Type>();

    function visit(type: ts.Type): void {
      if (seen.has(type)) return;
      seen.add(type);
      if (type.isUnionOrIntersection()) return type.types.forEach(visit);
      if (!isOurs(type.symbol)) {
        const within = [...((type as ts.TypeReference).typeArguments ?? []), type.getStringIndexType()];
        return within.forEach((inner) => inner && visit(inner));
      }
      for (const field of type.getProperties().filter(isOurs)) {
        if (field.name.startsWith("#") || field.getJsDocTags().some(({ name }) => name === "internal")) continue;
        const hover = [field.getDocumentationComment(checker), ...field.getJsDocTags().map(({ text }) => text)];
        fields.set(`${type.symbol.name}.${field.name}`, hover.map(ts.displayPartsToString).join(" | "));
        visit(checker.getTypeOfSymbol(field));
      }
    }
    for (const name of Object.keys(SIGNATURES).flatMap((component) => [component, `${component}Args`])) {
      visit(checker.getDeclaredTypeOfSymbol(checker.getAliasedSymbol(exported.find((each) => each.name === name)!)));
    }

    expect([...fields].filter(([field, hover]) => field.startsWith("__") || !/^\S/.test(hover))).toEqual([]);
    expect(fields.get("KubeArmorRestart.soak")).toMatch(/^How long .* \| "30s"$/);
    expect([...fields.keys()]).toEqual(
      expect.arrayContaining(["WorkloadReport.pods", "Images.node", "RuleSource.path"]),
    );
  });
});
