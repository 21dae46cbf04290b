// What stands in for content: loading, empty and failed.

import type { UseQueryResult } from "@tanstack/react-query";
import { CircleAlert, CircleCheck, Info, TriangleAlert } from "lucide-react";
import type { ReactNode } from "react";
import { Problem } from "../api/client";
import { capitalised } from "../format";
import { useKept } from "./hooks";

export type Tone = "good" | "bad" | "warn" | "plain";

const ICONS = { good: CircleCheck, bad: CircleAlert, warn: TriangleAlert, plain: Info };

export function Notice({ tone = "plain", children }: { tone?: Tone; children: ReactNode }) {
  const Icon = ICONS[tone];
  return (
    <div className={`notice ${tone}`} role={tone === "bad" || tone === "warn" ? "alert" : "status"}>
      <Icon />
      <div>{children}</div>
    </div>
  );
}

/** A message of the server's, which puts names in backticks. */
export function Message({ text }: { text: string }) {
  const parts = capitalised(text).split(/`([^`\n]*)`/);
  return (
    <span className="message">{parts.map((part, index) => (index % 2 ? <code key={index}>{part}</code> : part))}</span>
  );
}

export const Messages = ({ texts }: { texts: string[] }) =>
  texts.length > 0 && (
    <ul>
      {texts.map((text, index) => (
        <li key={index}>
          <Message text={text} />
        </li>
      ))}
    </ul>
  );

export function Failure({ error, children }: { error: Error | string | null | undefined; children?: ReactNode }) {
  if (!error) return null;
  const mistakes = error instanceof Problem ? error.mistakes : [];
  return (
    <Notice tone="bad">
      {mistakes.length ? (
        <Messages texts={mistakes.map(({ line, column, message }) => `Line ${line}, column ${column}: ${message}`)} />
      ) : (
        <Message text={typeof error === "string" ? error : error.message} />
      )}
      {children}
    </Notice>
  );
}

export const Empty = ({ title, children }: { title: string; children?: ReactNode }) => (
  <div className="empty">
    <strong>{title}</strong>
    {children}
  </div>
);

export const Loading = () => (
  <div className="loading" role="status" aria-label="Loading">
    <i />
    <i />
    <i />
  </div>
);

/** Shows what a query has read. If it fails later, that stays on the page and is marked as old. */
export function Loaded<T>({ query, children }: { query: UseQueryResult<T>; children: (data: T) => ReactNode }) {
  // A query that has no data forgets its error each time it tries again.
  const error = useKept(query.error);
  if (query.data === undefined) {
    if (!error || !query.errorUpdateCount) return <Loading />;
    return (
      <Failure error={error}>
        <button type="button" aria-busy={query.isFetching} onClick={() => void query.refetch()}>
          Try again
        </button>
      </Failure>
    );
  }
  return (
    <>
      {query.error && (
        <Notice tone="warn">
          <strong>Not up to date.</strong> <Message text={query.error.message} />
        </Notice>
      )}
      {children(query.data)}
    </>
  );
}
