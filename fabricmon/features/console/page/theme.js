// Light or dark: the system's choice, until the user makes one.

import { recall, remember } from "./storage.js";

const root = document.documentElement;
root.dataset.theme = recall("theme") ?? "system";

export function isDark() {
  const { theme } = root.dataset;
  return theme === "system" ? matchMedia("(prefers-color-scheme: dark)").matches : theme === "dark";
}

export function switchTheme() {
  root.dataset.theme = isDark() ? "light" : "dark";
  remember("theme", root.dataset.theme, true);
}
