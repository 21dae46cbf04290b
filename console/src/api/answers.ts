// Answers that stay current. They are polled, and not subscribed to, because a browser allows only six connections
// to a server across all its tabs, and because a new generation changes a chart's split without changing a row.

import { useQuery } from "@tanstack/react-query";
import { call, hasStatus, parse, path, send } from "./client";
import { cache } from "./resources";
import type { Answer, Question } from "./types";

interface Tagged extends Omit<Answer, "position"> {
  etag: string | null;
}

export interface LiveAnswer extends Tagged {
  tookMs: number;
  /** The same query on the batch view alone, if it was asked for. */
  batch?: Tagged;
}

async function ask({ sql, read, params }: Question, last: Tagged | undefined, signal: AbortSignal): Promise<Tagged> {
  const headers = last?.etag ? { "If-None-Match": last.etag } : undefined;
  const response = await send("POST", "/v1/sql", { json: { sql, params, read: read ?? undefined }, headers, signal });
  const etag = response.headers.get("ETag");
  if (response.status !== 304 || !last) return { ...(await parse<Answer>(response)), etag };
  const generation = Number(response.headers.get("Brackish-Generation"));
  return {
    columns: last.columns,
    rows: last.rows,
    etag,
    generation,
    as_of: response.headers.get("Brackish-As-Of") ?? "",
  };
}

async function askBoth(question: Question, split: boolean, last: LiveAnswer | undefined, signal: AbortSignal) {
  const started = performance.now();
  // The batch view is asked first, so that a window which ends at now() has lost no more rows there than in the answer.
  let batch = split ? await ask({ ...question, read: "batch" }, last?.batch, signal) : undefined;
  let answer = await ask(question, last, signal);
  // A recompute ended between the two, or the question names a generation.
  if (batch && batch.generation !== answer.generation) {
    batch = await ask({ ...question, read: `generation:${answer.generation}` }, batch, signal);
    answer = await ask(question, answer, signal);
  }
  return { ...answer, batch, tookMs: performance.now() - started };
}

/** `every` is the least pause in milliseconds between two askings, or false to ask once. */
export function useAnswer(
  question: Question | null,
  { every = 1000, split = false }: { every?: number | false; split?: boolean } = {},
) {
  const queryKey = ["answer", JSON.stringify(question), split];
  return useQuery<LiveAnswer>({
    queryKey,
    enabled: question !== null,
    queryFn: ({ signal }) => askBoth(question ?? { sql: "" }, split, cache.getQueryData(queryKey), signal),
    refetchInterval: ({ state }) => {
      if (every === false || hasStatus(state.error, 400, 413)) return false;
      // A slow query is asked less often, so that an open window cannot keep the server busy.
      return state.error ? 10_000 : Math.max(every, 3 * (state.data?.tookMs ?? 0));
    },
    refetchOnWindowFocus: every !== false,
    placeholderData: (last, query) => (query?.queryKey[1] === queryKey[1] ? last : undefined),
    structuralSharing: false,
    gcTime: 10_000,
  });
}

/** A stream's latest events, newest first. */
export const useRecentEvents = (stream: string, where: string, limit: number, isLive = true) =>
  useQuery({
    queryKey: ["events", stream, where, limit],
    queryFn: ({ signal }) =>
      call<Answer>("GET", path`/v1/streams/${stream}/events?limit=${limit}` + (where && path`&where=${where}`), {
        signal,
      }),
    refetchInterval: isLive && 2000,
    refetchOnWindowFocus: isLive,
    gcTime: 0,
  });
