/** The page's client of Brackish's HTTP API. */

const RETRY_MS = 3000;
// Versions and polls are two streams. At a weaker level a poll could be seen before the versions that it lists.
const READ = "strong";

export class Refusal extends Error {
  constructor(
    readonly status: number,
    detail: string,
  ) {
    super(detail);
  }
}

export const isSignedOut = (error: unknown) => error instanceof Refusal && error.status === 401;

/** The page is at /app/, perhaps under a proxy's prefix. */
const address = (path: string) => new URL(`../${path}`, document.baseURI);

export async function call<Answer>(path: string, body?: object): Promise<Answer> {
  const request = body && {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  };
  const response = await fetch(address(path), request).catch(() => {
    throw new Error("the server cannot be reached");
  });
  if (response.ok) return (await response.json()) as Answer;
  const problem = (await response.json().catch(() => ({}))) as { detail?: string };
  throw new Refusal(response.status, problem.detail ?? `the server answered ${response.status}`);
}

export async function query<Row>(sql: string, ...params: string[]): Promise<Row[]> {
  return (await call<{ rows: Row[] }>("v1/sql", { sql, params, read: READ })).rows;
}

export interface Prediction {
  probability: number;
  low: number;
  high: number;
}

export async function predict(model: string, rows: object[]): Promise<Prediction[]> {
  return (await call<{ predictions: Prediction[] }>(`v1/models/${model}/predict`, { rows, read: READ })).predictions;
}

/** Reports the query's rows now and whenever they change. It comes back after any failure but a lack of credentials. */
export function watch(sql: string, onRows: (rows: unknown[]) => void, onFailure: (error: unknown) => void): void {
  const events = new EventSource(address(`v1/subscribe?${new URLSearchParams({ sql, read: READ, every: "1s" })}`));
  events.addEventListener("result", (event: MessageEvent<string>) => {
    onRows((JSON.parse(event.data) as { rows: unknown[] }).rows);
  });

  // An EventSource does not say why it failed. A plain query does, and keeps the page going if only subscribing fails.
  const recover = async () => {
    events.close();
    try {
      onRows(await query(sql));
    } catch (error) {
      onFailure(error);
      if (isSignedOut(error)) return;
    }
    setTimeout(() => watch(sql, onRows, onFailure), RETRY_MS);
  };
  for (const failure of ["error", "problem"]) events.addEventListener(failure, () => void recover());
}
