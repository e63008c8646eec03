import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["**/target/"] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
  { files: ["src/**/*.js"], languageOptions: { globals: globals.browser } },
  { files: ["**/*.cjs", "tests/**/*.js"], languageOptions: { globals: globals.node } },
  // Browser tests hand functions to the page.
  { files: ["tests/console/*.js"], languageOptions: { globals: globals.browser } },
];
