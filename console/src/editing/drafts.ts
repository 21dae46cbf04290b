// Unsaved work outlives a visit to another page of the console, and leaving the console asks first.

import { useState } from "react";

const drafts = new Map<string, unknown>();

addEventListener("beforeunload", (event) => {
  if (drafts.size) event.preventDefault();
});

export const forgetDrafts = () => drafts.clear();

/** The key must not change while the component lives. */
export function useDraft<T>(key: string, initial: () => T) {
  const [draft, setDraft] = useState(() => (drafts.has(key) ? (drafts.get(key) as T) : initial()));
  return {
    draft,
    isDirty: drafts.has(key),
    edit: (next: T) => {
      drafts.set(key, next);
      setDraft(next);
    },
    /** Starts again from something that needs no saving. */
    settle: (next: T) => {
      drafts.delete(key);
      setDraft(next);
    },
  };
}
