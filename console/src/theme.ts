import { useSyncExternalStore } from "react";

type Theme = "light" | "dark";

const KEY = "brackish-theme";
const system = matchMedia("(prefers-color-scheme: dark)");
const listeners = new Set<() => void>();
const preferred = (): Theme => (system.matches ? "dark" : "light");

function stored() {
  try {
    return localStorage.getItem(KEY);
  } catch {
    return null;
  }
}

function show(theme: string | null) {
  document.documentElement.dataset.theme = theme ?? preferred();
  listeners.forEach((notify) => notify());
}

/** Choosing the system's own theme goes back to following the system. */
export function chooseTheme(theme: Theme) {
  show(theme);
  try {
    if (theme === preferred()) localStorage.removeItem(KEY);
    else localStorage.setItem(KEY, theme);
  } catch {
    // With storage turned off, the choice lasts as long as the page.
  }
}

function subscribe(notify: () => void) {
  listeners.add(notify);
  return () => listeners.delete(notify);
}

export const useTheme = () => useSyncExternalStore(subscribe, () => document.documentElement.dataset.theme as Theme);

system.addEventListener("change", () => show(stored()));
show(stored());
