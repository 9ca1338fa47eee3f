import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import globals from "globals";
import tseslint from "typescript-eslint";
import { circles } from "./scripts/lint-circles.js";
import { layers } from "./scripts/lint-layers.js";

const SOURCE = ["sdk/**/*.ts", "components/**/*.ts", "policy-packs/**/*.ts"];

const PULUMI_INTERNALS = [
  "CallExpression > MemberExpression.callee[property.name=/^(promise|allResources)$/]",
  "MemberExpression[property.name=/^(isKnown|__pulumi.*)$/]",
  "MemberExpression[object.property.name='runtime'][property.name=/Engine|Monitor|Options|Rpc|^special/]",
  "Literal[value=/^@pulumi.(pulumi|policy)./]",
];

export default defineConfig(
  { ignores: ["dist", "api-docs", "test/fixtures"] },
  js.configs.recommended,
  tseslint.configs.recommended,
  {
    languageOptions: { globals: globals.node },
    plugins: { project: { rules: { layers, circles } } },
    rules: {
      "project/layers": "error",
      "project/circles": "error",
      eqeqeq: "error",
      "@typescript-eslint/no-unused-vars": ["error", { ignoreRestSiblings: true }],
    },
  },
  {
    files: SOURCE,
    extends: [tseslint.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      "@typescript-eslint/explicit-module-boundary-types": "error",
      "@typescript-eslint/no-non-null-assertion": "error",
      "@typescript-eslint/no-unused-vars": ["error", { ignoreRestSiblings: true }],
      complexity: ["error", 12],
      "max-depth": ["error", 3],
      "max-params": ["error", 4],
      "max-lines": ["error", { max: 300, skipBlankLines: true, skipComments: true }],
    },
  },
  {
    files: ["components/**/*.ts", "policy-packs/**/*.ts"],
    ignores: ["components/lifecycle/host/internals.ts", "policy-packs/internals.ts"],
    rules: {
      "no-restricted-syntax": [
        "error",
        ...PULUMI_INTERNALS.map((selector) => ({ selector, message: "Use Pulumi's internals through internals.ts." })),
      ],
    },
  },
  { files: ["components/types/*.ts"], rules: { "max-lines": "off" } },
  { files: ["**/*.cjs"], rules: { "@typescript-eslint/no-require-imports": "off" } },
  { files: ["test/**", "scripts/demo/**"], rules: { "@typescript-eslint/no-explicit-any": "off" } },
);
