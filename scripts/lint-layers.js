import path from "node:path";

/** From the top down. A file may import from its own row and the rows below it. */
const LAYERS = [
  ["test/", "scripts/"],
  ["examples/"],
  ["policy-packs/"],
  ["components/"],
  ["components/lifecycle/"],
  ["sdk/index.", "sdk/cli/", "sdk/monitor/"],
  ["sdk/policies/"],
  ["sdk/kubearmor/"],
  ["sdk/audit/", "sdk/report/"],
  ["sdk/cluster/"],
  ["sdk/restart/"],
  ["sdk/engine/"],
  ["sdk/fleet/"],
  ["sdk/rules/"],
  ["sdk/model/"],
];

const ROOT = path.join(import.meta.dirname, "..");
const fromRoot = (file) => path.relative(ROOT, file).split(path.sep).join("/");

// The last match wins, so that components/lifecycle is not taken for components.
const layerOf = (file) => LAYERS.findLastIndex((row) => row.some((prefix) => file.startsWith(prefix)));

function violation(filename, specifier) {
  const file = fromRoot(filename);
  if (file.startsWith("sdk/") && specifier.startsWith("@pulumi/")) return "sdk/ never imports Pulumi.";
  if (!specifier.startsWith(".")) return undefined;
  const target = fromRoot(path.resolve(path.dirname(filename), specifier)).replace(/^dist\//, "");
  if (file.startsWith("examples/") && !target.startsWith("examples/")) return "Examples import the package by name.";
  if (file.startsWith("sdk/") && layerOf(file) < 0)
    return `${file} has no layer; give its folder one in lint-layers.js.`;
  const layer = layerOf(target);
  return layer >= 0 && layer < layerOf(file) ? `${file} may not import ${target}, a layer above it.` : undefined;
}

/** The ESLint rule that keeps imports pointing down. */
export const layers = {
  meta: { type: "problem", schema: [] },
  create(context) {
    const check = ({ source }) => {
      const message = typeof source?.value === "string" && violation(context.filename, source.value);
      if (message) context.report({ node: source, message });
    };
    return {
      ImportDeclaration: check,
      ImportExpression: check,
      ExportAllDeclaration: check,
      ExportNamedDeclaration: check,
    };
  },
};
