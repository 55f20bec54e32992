import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    rules: {
      eqeqeq: "error",
      "no-unused-vars": ["error", { argsIgnorePattern: "^_", ignoreRestSiblings: true }],
      "prefer-const": "error",
      // The browser's own dialogs stop the page's scripts, and with them its audio. See question.js.
      "no-restricted-globals": ["error", "alert", "confirm", "prompt"],
    },
  },
  { files: ["**/*-worklet.js"], languageOptions: { globals: globals.audioWorklet } },
];
