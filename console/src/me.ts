import { createContext, use } from "react";
import type { Me } from "./api/types";

export const MeContext = createContext<Me | null>(null);

/** Who is logged in. The server decides what they may do; this only spares them buttons that would be refused. */
export function useMe() {
  const me = use(MeContext);
  if (!me) throw new Error("a page was shown before the login");
  const isAdmin = me.role === "admin";
  const canEdit = me.role !== "viewer";
  return { ...me, isAdmin, canEdit, mayChange: (owner: string | null) => isAdmin || (canEdit && owner === me.name) };
}
