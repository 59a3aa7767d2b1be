// The rules for all JavaScript here. Those for static/ also forbid every way to
// render a string as HTML.

import js from "@eslint/js";
import globals from "globals";

const markupSinks = ["innerHTML", "outerHTML", "insertAdjacentHTML"];
const message = "Users' text must stay text: make elements with h().";

const denseSyntax = [
  {
    selector: "CallExpression[callee.property.name='forEach']",
    message: "Use for...of.",
  },
  {
    selector: "VariableDeclarator[id.type='ArrayPattern'] > ArrayExpression",
    message: "Bind one name in each statement.",
  },
  {
    selector:
      "AssignmentExpression[left.type='ArrayPattern'] > ArrayExpression",
    message: "Assign one name in each statement.",
  },
];

export default [
  { ignores: ["static/vendor/"] },
  js.configs.recommended,
  {
    rules: {
      curly: ["error", "multi-line"],
      eqeqeq: "error",
      "no-multi-assign": "error",
      "no-nested-ternary": "error",
      "no-restricted-syntax": ["error", ...denseSyntax],
      "no-var": "error",
      "one-var": ["error", "never"],
      "prefer-const": "error",
    },
  },
  { ignores: ["static/**"], languageOptions: { globals: globals.node } },
  {
    files: ["static/**"],
    languageOptions: { globals: globals.browser },
    rules: {
      "no-restricted-syntax": [
        "error",
        ...denseSyntax,
        { selector: "Identifier[name='dangerouslySetInnerHTML']", message },
      ],
      "no-restricted-properties": [
        "error",
        ...markupSinks.map((property) => ({ property, message })),
      ],
    },
  },
];
