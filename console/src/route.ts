// Addresses are `#/page/name/tab`, so the server needs to know none of them.

import { useSyncExternalStore } from "react";
import type { Definition, Kind } from "./api/types";

/** Stands in an address for a definition that is being made. No name has a plus sign. */
export const NEW = "+new";

export const href = (...parts: string[]) => `#/${parts.map(encodeURIComponent).join("/")}`;

export function go(...parts: string[]) {
  location.hash = href(...parts);
}

const PAGES: Record<Kind, string> = {
  stream: "streams",
  table: "views",
  view: "views",
  "materialized view": "views",
  model: "models",
  source: "sources",
  sink: "destinations",
  alert: "alerts",
};

export const hrefOf = ({ kind, name }: Definition) => href(PAGES[kind], name);

function subscribe(notify: () => void) {
  addEventListener("hashchange", notify);
  return () => removeEventListener("hashchange", notify);
}

export function useRoute(): string[] {
  const hash = useSyncExternalStore(subscribe, () => location.hash);
  try {
    return hash.split("/").slice(1).map(decodeURIComponent);
  } catch {
    return [hash];
  }
}
