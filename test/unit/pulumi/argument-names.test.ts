import { globSync, readFileSync } from "node:fs";
import path from "node:path";
import ts from "typescript";
import { expect, test } from "vitest";
import { argumentNamesOf } from "../../../components/lifecycle/restart/argument-names.ts";
import { withArgumentNames } from "../../../sdk/model/argument-names.ts";
import { restartFields } from "../../../sdk/model/policy.ts";
import { RECREATE, Simulation } from "../../simulation/index.ts";

const ROOT = path.join(import.meta.dirname, "../../..");

const urn = (parents: string) => `urn:pulumi:dev::shop::${parents}kubearmor:index:StagedRestart$Restart::armor`;

function reportUnder(parents: string) {
  const sim = new Simulation().add(
    { name: "web" },
    { name: "api" },
    { name: "spared" },
    { name: "mailer", spec: RECREATE },
    { name: "db", kind: "StatefulSet" },
  );
  const stages = [{ name: "maxFailures", percent: 50 }, { name: "rest" }];
  return withArgumentNames(argumentNamesOf(urn(parents)), async () =>
    JSON.stringify(await sim.run({ exclude: ["apps/spared"], stages, through: "maxFailures" })),
  );
}

test("two runs side by side each name arguments as their own program wrote them, and leave users' words alone", async () => {
  const [armor, plain] = await Promise.all([reportUnder("kubearmor:index:KubeArmor$"), reportUnder("")]);

  expect(armor).toContain("to restart.allowDowntime to accept a gap");
  expect(armor).toContain("set restart.statefulSets:");
  expect(armor).toContain("named in `restart.exclude` or `injection.exempt`;");
  expect(armor).toContain("through maxFailures; change restart.through to approve");
  expect(plain).toContain("to allowDowntime to accept a gap");
  expect(plain).toContain("named in `exclude`;");
  expect(plain).not.toMatch(/restart\.[a-z]/);
});

/** The nodes of the files that make a restart's messages for which `isWrong` holds, as "file: text". */
function offenders(isWrong: (node: ts.Node) => boolean): string[] {
  const files = globSync(["sdk/{engine,fleet,restart}/**/*.ts", "components/lifecycle/restart/*.ts"], { cwd: ROOT });
  return files.flatMap((file) => {
    const source = ts.createSourceFile(file, readFileSync(path.join(ROOT, file), "utf8"), ts.ScriptTarget.Latest, true);
    const found: string[] = [];
    const visit = (node: ts.Node): void => {
      if (isWrong(node)) found.push(`${file}: ${node.getText()}`);
      node.forEachChild(visit);
    };
    visit(source);
    return found;
  });
}

test("no sentence spells out an argument by itself", () => {
  const fields = Object.keys(restartFields);
  const spelledOut = new RegExp(
    `\\b(${fields.filter((field) => /[A-Z]/.test(field)).join("|")})\\b|\`(${fields.join("|")})\``,
  );
  const isText = (node: ts.Node) => ts.isStringLiteral(node) || ts.isTemplateLiteralToken(node);
  expect(offenders((node) => isText(node) && node.text.includes(" ") && spelledOut.test(node.text))).toEqual([]);
});

test("no constant of a module names an argument, as it would keep the first caller's name for it", () => {
  const namesArgument = (node: ts.Node) =>
    ts.isCallExpression(node) && /^(argument|argumentNames|quotedArgument)$/.test(node.expression.getText());
  expect(offenders((node) => namesArgument(node) && !ts.findAncestor(node, ts.isFunctionLike))).toEqual([]);
});
