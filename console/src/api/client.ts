import type { Mistake, Refusal } from "./types";

/** A refusal by the server. The status is 0 if there was no answer. */
export class Problem extends Error {
  constructor(
    readonly status: number,
    message: string,
    readonly mistakes: Mistake[] = [],
    readonly losses: string[] = [],
  ) {
    super(message);
  }
}

export const hasStatus = (error: unknown, ...statuses: number[]): error is Problem =>
  error instanceof Problem && statuses.includes(error.status);

/** A template tag for addresses, in which every value stays one segment or one parameter. */
export const path = (parts: TemplateStringsArray, ...values: (string | number | boolean)[]) =>
  String.raw({ raw: parts }, ...values.map(encodeURIComponent));

/** The precondition of a write: that the thing is as it was read, or still does not exist. */
export const unchanged = (etag: string | undefined): Record<string, string> =>
  etag ? { "If-Match": etag } : { "If-None-Match": "*" };

interface Sending {
  json?: unknown;
  body?: Blob;
  headers?: Record<string, string>;
  signal?: AbortSignal;
}

export async function send(method: string, address: string, { json, body, headers, signal }: Sending = {}) {
  const content =
    json === undefined
      ? { body, headers }
      : { body: JSON.stringify(json), headers: { ...headers, "Content-Type": "application/json" } };
  const response = await fetch(address, { method, signal, cache: "no-store", ...content }).catch((error: unknown) => {
    throw signal?.aborted ? error : new Problem(0, "The server cannot be reached. Check that Brackish is running.");
  });
  if (response.ok || response.status === 304) return response;
  const problem = (await response.json().catch(() => ({}))) as Partial<Refusal>;
  const message = problem.detail ?? `The server answered with status ${response.status}.`;
  throw new Problem(response.status, message, problem.mistakes, problem.losses);
}

/** A BIGINT or DECIMAL with more digits than a JavaScript number holds. */
export class LongNumber {
  constructor(readonly digits: string) {}
  toString() {
    return this.digits;
  }
  toJSON() {
    return this.digits;
  }
}

function keepDigits(_key: string, value: unknown, context?: { source?: string }) {
  const source = context?.source ?? "";
  const isRounded = typeof value === "number" && source.length > 15 && !/e/i.test(source) && String(value) !== source;
  return isRounded ? new LongNumber(source) : value;
}

export async function parse<T>(response: Response): Promise<T> {
  const text = await response.text();
  // A reviver is slow, and few answers need it.
  return JSON.parse(text || "null", /[\d.]{16}/.test(text) ? keepDigits : undefined) as T;
}

export const call = async <T>(method: string, address: string, sending?: Sending) =>
  parse<T>(await send(method, address, sending));
