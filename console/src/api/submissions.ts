// A write of events carries an Idempotency-Key, so that sending it again after a lost answer writes nothing twice.

import { Problem } from "./client";

const STORED = "brackish-submissions";
const MAX_IN_DOUBT = 20;

function restored() {
  try {
    return new Map(JSON.parse(sessionStorage.getItem(STORED) ?? "[]") as [string, string][]);
  } catch {
    return new Map<string, string>();
  }
}

/** The key of each submission that the server may or may not have written. People reload a page that hangs. */
const inDoubt = restored();

function store() {
  try {
    sessionStorage.setItem(STORED, JSON.stringify([...inDoubt].slice(-MAX_IN_DOUBT)));
  } catch {
    // With storage turned off, the keys last as long as the page.
  }
}

/** Browsers offer `randomUUID` only over HTTPS and on loopback. */
const randomKey = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");

/** Whether the request that failed so is known to have written nothing. A proxy's 502 or 504 says no such thing. */
export const isRefusal = (error: unknown) => error instanceof Problem && error.status >= 400 && error.status < 500;

/** `submission` is equal for two tries of the same write. `send` gets the headers to add. */
export async function writeOnce<T>(submission: string, send: (headers: Record<string, string>) => Promise<T>) {
  const earlier = inDoubt.get(submission);
  const key = earlier ?? randomKey();
  inDoubt.set(submission, key);
  store();
  try {
    const answer = await send({ "Idempotency-Key": key });
    inDoubt.delete(submission);
    return answer;
  } catch (error) {
    // The refusal of a second try, as for an ended session, leaves the first in doubt.
    if (isRefusal(error) && !earlier) inDoubt.delete(submission);
    throw error;
  } finally {
    store();
  }
}
