import { existsSync, readFileSync } from "node:fs";
import path from "node:path";
import ts from "typescript";

const importsByFile = new Map();

/** The project's files that `file` loads as it starts. An import of types alone is erased, and so makes no circle. */
function importsOf(file) {
  if (!importsByFile.has(file)) {
    const { statements } = ts.createSourceFile(file, readFileSync(file, "utf8"), ts.ScriptTarget.Latest);
    const targets = statements
      .filter((statement) => statement.moduleSpecifier && !statement.isTypeOnly && !statement.importClause?.isTypeOnly)
      .map(({ moduleSpecifier }) => resolve(file, moduleSpecifier.text));
    importsByFile.set(file, targets.filter(Boolean));
  }
  return importsByFile.get(file);
}

function resolve(file, specifier) {
  const target = path.resolve(path.dirname(file), specifier);
  return specifier.startsWith(".") && /\.[jt]s$/.test(target) && existsSync(target) ? target : undefined;
}

/** A chain of imports from `start` to `goal`, both included. */
function chain(start, goal, seen = new Set()) {
  if (start === goal) return [goal];
  if (seen.has(start)) return undefined;
  seen.add(start);
  for (const next of importsOf(start)) {
    const rest = chain(next, goal, seen);
    if (rest) return [start, ...rest];
  }
  return undefined;
}

/** The ESLint rule that forbids a file to import, however indirectly, itself. */
export const circles = {
  meta: { type: "problem", schema: [] },
  create(context) {
    const { filename } = context;
    const check = ({ source, importKind, exportKind }) => {
      const target = source && (importKind ?? exportKind) !== "type" && resolve(filename, source.value);
      const circle = target && chain(target, filename);
      if (!circle) return;
      const names = circle.map((file) => path.relative(path.dirname(filename), file));
      context.report({ node: source, message: `This import makes a circle: ${names.join(" → ")}.` });
    };
    return { ImportDeclaration: check, ExportAllDeclaration: check, ExportNamedDeclaration: check };
  },
};
